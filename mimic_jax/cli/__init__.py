"""The `mimic-jax` command. Each command is a dataclass of arguments with an `execute` method."""

import io
import os
import pkgutil
import sys
import traceback
from collections.abc import Sequence
from typing import Any

from mimic_jax.cli import process
from mimic_jax.errors import MimicError, did_you_mean

BAD_INPUT, OUR_FAULT, INTERRUPTED, CLOSED_PIPE = 2, 70, 130, 141

_COMMANDS = {
    "distill": ("arguments:Distill", "Turn a teacher into a small tree"),
    "train": ("arguments:Train", "Train a teacher"),
    "evaluate": ("arguments:Evaluate", "Play a student or a teacher, and report its return"),
    "explain": ("explain:Explain", "Show what a student does, and why"),
    "export": ("export:Export", "Write a student as Python, C, ONNX, dot or CSV"),
    "verify": ("verify:Verify", "Prove or refute properties of a student"),
    "sweep": ("sweep:Sweep", "Run a grid of experiments, or a published study"),
}


def main(argv: Sequence[str] | None = None) -> int:
    name, *words = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if name in ("-h", "--help"):
        print("usage: mimic-jax COMMAND [-h] ...\n")
        print("\n".join(f"  {name:<10}{purpose}" for name, (_, purpose) in _COMMANDS.items()))
        return 0
    process.keep_compiled_code()
    if argv is None:
        process.collect_less()
        process.drop_broken_code()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = _parse(name, words).execute()
        sys.stdout.flush()
        return status
    except MimicError as error:
        print(f"mimic-jax: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("mimic-jax: interrupted. The same command resumes.", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        # The reader left, as `head` does. Python would fail again when it flushes on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return CLOSED_PIPE
    except Exception:
        # Python's own status, 1, means that `verify` refuted a property.
        traceback.print_exc()
        return OUR_FAULT


def _parse(name: str, words: Sequence[str]) -> Any:
    if name not in _COMMANDS:
        hint = did_you_mean(name, _COMMANDS) or f" The commands are {', '.join(_COMMANDS)}."
        raise MimicError(f"There is no command {name!r}.{hint}")
    import tyro

    default: Any = tyro.MISSING_NONPROP
    if name == "distill":
        from mimic_jax.cli.arguments import distill_defaults

        default = distill_defaults(words)
    command = pkgutil.resolve_name(f"{__name__}.{_COMMANDS[name][0]}")
    return tyro.cli(command, args=words, prog=f"mimic-jax {name}", default=default)
