"""Read a pickle as data.

Each class or function that it may name is replaced by a stand-in that only records its arguments,
so not even NumPy is called on the file's behalf.
"""

import io
import pickle
import pickletools
import re
from typing import Any

from mimic_jax.errors import MimicError


class StandIn(dict[Any, Any]):
    """A dict, so that it can also take an OrderedDict's items."""

    name = ""
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


def read_pickle(stream: io.BytesIO, allowed: re.Pattern[str], what: str) -> Any:
    """The next pickle in `stream`. A damaged one can raise almost anything."""

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> type:
            if not allowed.fullmatch(f"{module}.{name}"):
                raise MimicError(
                    f"It names {module}.{name}, which is no part of {what}. Nothing was run."
                )
            return type(name, (StandIn,), {"name": name})

        def persistent_load(self, reference: Any) -> Any:
            return reference

    start = stream.tell()
    # The unpickler allocates its memo up to the largest index, whatever the file's size.
    for opcode, index, _ in pickletools.genops(stream):
        if opcode.name.endswith("PUT") and int(index or 0) > stream.tell():
            raise pickle.UnpicklingError("memo index out of range")
    stream.seek(start)
    return Unpickler(stream).load()
