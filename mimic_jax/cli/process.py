"""Settings of the whole process, which a command may change and a library may not."""

import atexit
import contextlib
import gc
import os
import re
import warnings
from pathlib import Path
from typing import Any

_CACHE_TROUBLE = re.compile(r"Error (?:reading|writing) persistent compilation cache \D*?'(\w+)'")


def keep_compiled_code() -> None:
    """Turn on JAX's compilation cache, leaving alone whatever the user has set."""
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(_own_cache()))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def drop_broken_code() -> None:
    """JAX never replaces a cache entry that a kill or a full disk cut short. It warns for ever."""
    show = warnings.showwarning

    def drop_or_show(message: Warning | str, *where: Any, **more: Any) -> None:
        trouble, cache = _CACHE_TROUBLE.match(str(message)), _own_cache()
        if not trouble or os.environ["JAX_COMPILATION_CACHE_DIR"] != str(cache):
            return show(message, *where, **more)
        with contextlib.suppress(OSError):
            # The warning names the function, but not which of its entries.
            for entry in cache.glob(f"{trouble[1]}-*-cache"):
                entry.unlink(missing_ok=True)
        return None

    warnings.showwarning = drop_or_show


def collect_less() -> None:
    """Importing and tracing make millions of lasting objects, and searching them takes a second."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def _own_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "mimic_jax")
