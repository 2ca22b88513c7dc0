# Lets mypy check the source tree before anything is built. The package has the module that
# write_elementwise.py generates instead.

from collections.abc import Callable

from ._graph import Value

__all__ = ["__getattr__"]

def __getattr__(name: str) -> Callable[..., Value]: ...
