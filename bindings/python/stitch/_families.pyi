# Lets mypy check the source tree before anything is built. The package has the module that
# write_families.py generates instead.

from collections.abc import Callable

from .fit._density import Density

__all__ = ["__getattr__"]

def __getattr__(name: str) -> Callable[..., Density]: ...
