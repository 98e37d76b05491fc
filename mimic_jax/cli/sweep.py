"""`mimic-jax sweep`."""

import dataclasses
import os
import sys
import tomllib
from pathlib import Path
from typing import Annotated, Any

import tyro
from tyro.conf import Positional, UseAppendAction

from mimic_jax.cli import INTERRUPTED
from mimic_jax.errors import MimicError

CELLS_FAILED = 1


@dataclasses.dataclass(frozen=True)
class Sweep:
    """Run a grid or a study. The same command resumes it. Exits with 1 if any cell failed."""

    source: Annotated[Positional[str], tyro.conf.arg(metavar="PRESET_OR_TOML")]
    """lmut-paper, robustness, dagger-poster, or a TOML file."""
    out: Path | None = None
    """The folder for results. By default runs/NAME."""
    quick: bool = False
    """A preset's small size, which only shows that it works."""
    set: Annotated[UseAppendAction[list[str]], tyro.conf.arg(metavar="KEY=VALUE")] = (
        dataclasses.field(default_factory=list)
    )
    """Replace one key of the preset or file, as in --set seeds=3. May be repeated."""
    dry_run: bool = False
    """List the cells and whether each is done; run nothing."""
    scheduler: Annotated[str | None, tyro.conf.arg(metavar="ADDRESS")] = None
    """Run the cells on the workers of this Dask scheduler."""
    jobs: int | None = None
    """Batches of cells under way at once. By default one for each device or core."""
    width: int | None = None
    """LMUT cells to vmap together. By default 1 on a CPU and with Dask, else 8."""
    trust_code: bool = False
    """Let the TOML file name Python code as an environment, teacher or measure."""

    def execute(self) -> int:
        from mimic_jax.experiments.sweep import sweep

        try:
            done = sweep(
                self.source,
                self.out or Path("runs", Path(self.source).stem),
                quick=self.quick,
                changes=dict(map(_change, self.set)),
                dry_run=self.dry_run,
                scheduler=self.scheduler,
                jobs=self.jobs,
                width=self.width,
                trust_code=self.trust_code,
                progress=True,
            )
        except KeyboardInterrupt:
            print("mimic-jax: interrupted. The same command resumes.", file=sys.stderr, flush=True)
            # An ordinary exit would wait for the cells under way, whose threads cannot be stopped.
            os._exit(INTERRUPTED)
        print(done.tables, end="")
        if self.dry_run:
            return 0
        print(f"The tables and plots are in {done.out}", file=sys.stderr)
        if done.failed:
            counts = f"{len(done.failed)} of {len(done.rows)}"
            print(f"mimic-jax: {counts} cells failed. The same command retries.", file=sys.stderr)
        return CELLS_FAILED if done.failed else 0


def _change(text: str) -> tuple[str, Any]:
    """The value is read as TOML, or else taken as text."""
    key, equals, value = text.partition("=")
    if not equals:
        raise MimicError(f"--set takes KEY=VALUE, not {text!r}.")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), value
