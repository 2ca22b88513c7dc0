# Lets mypy check the source tree before anything is built. The package has the module that
# write_modules.py generates instead.

from typing import Any

__all__ = ["__getattr__"]

def __getattr__(name: str) -> Any: ...
