"""Import on first use, so that JAX and the plotting libraries load only when needed."""

import contextlib
import importlib
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any


def lazy_names(package: str, homes: dict[str, str]) -> Callable[[str], Any]:
    """A module `__getattr__`. A home is "module" for that module, or "module:" for a name in it."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = importlib.import_module(f"{package}.{homes[name].rstrip(':')}")
        return getattr(module, name) if homes[name].endswith(":") else module

    return find


@contextlib.contextmanager
def deferring(*names: str) -> Iterator[None]:
    """What is imported inside gets stand-ins for these modules, which import them when used."""

    class Deferred(ModuleType):
        def __getattr__(self, attribute: str) -> Any:
            withdraw()
            return getattr(importlib.import_module(self.__name__), attribute)

    def withdraw() -> None:
        for name in names:
            if type(sys.modules.get(name)) is Deferred:
                del sys.modules[name]

    for name in names:
        sys.modules.setdefault(name, Deferred(name))
    try:
        yield
    finally:
        withdraw()


def calls(package: str, name: str) -> None:
    """Make calling the package call its main function, so `mj.verify` is both."""

    class CallablePackage(ModuleType):
        def __call__(self, *args: Any, **keywords: Any) -> Any:
            return getattr(self, name)(*args, **keywords)

    sys.modules[package].__class__ = CallablePackage
