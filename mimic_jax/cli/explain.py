"""`mimic-jax explain`."""

import dataclasses
import io
import re
from pathlib import Path
from typing import Annotated, Any

import tyro
from tyro.conf import Positional

from mimic_jax import storage
from mimic_jax.errors import MimicError

_MOST_BYTES = 64 * 2**20


@dataclasses.dataclass(frozen=True)
class Explain:
    """Print a student's rules, its features' influence and where it disagrees with its teacher.

    Given an observation, explain that one decision instead.
    """

    student: Annotated[Positional[Path], tyro.conf.arg(metavar="STUDENT")]
    """student.json or its folder."""
    observation: Annotated[tuple[str, ...], tyro.conf.arg(metavar="VALUE ...")] = ()
    """A number for each feature, in order or as NAME=VALUE."""
    observation_file: Path | None = None
    """The observation as a .npy array, or as numbers in a text or JSON file."""
    by: float = 0.1
    """The share of its range that a continuous action must move to count as another."""
    pixels: Path | None = None
    """For an image-like observation: draw its influential pixels in this PNG, SVG or PDF file."""
    overwrite: bool = False
    """Replace that file."""
    limit: int | None = None
    """Show only this many rules of each tree, the most visited."""

    def execute(self) -> int:
        from mimic_jax.explain import explain

        observation = self._observation()
        if self.pixels and observation is None:
            raise MimicError("--pixels needs a frame: give --observation or --observation-file.")
        explained: Any = explain(self.student, observation, limit=self.limit, by=self.by)
        if self.pixels:
            self._draw(self.pixels, explained)
        print(explained)
        return 0

    def _observation(self) -> Any:
        if self.observation and self.observation_file:
            raise MimicError("Give --observation or --observation-file, not both.")
        if self.observation_file:
            return _read(self.observation_file)
        if not any("=" in word for word in self.observation):
            return _numbers(" ".join(self.observation)) if self.observation else None
        named: dict[str, float] = {}
        for name, _, value in (word.rpartition("=") for word in self.observation):
            if not name or name in named:
                raise MimicError(f"Give each feature once, as NAME=VALUE; see {name or value!r}.")
            named[name] = _number(value.removesuffix(","))
        return named

    def _draw(self, path: Path, decision: Any) -> None:
        if path.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise MimicError(f"--pixels writes .png, .svg or .pdf files, not {path}.")
        if path.exists() and not self.overwrite:
            raise MimicError(f"{path} already exists. Pass --overwrite to replace it.")
        from mimic_jax.report.maps import plot_pixels

        picture = io.BytesIO()
        figure = plot_pixels(decision.student, decision.observation)
        figure.savefig(picture, format=path.suffix[1:], dpi=200)
        storage.write_atomic(path, picture.getvalue())


def _read(path: Path) -> Any:
    import numpy as np

    content = storage.read_bounded(path, _MOST_BYTES)
    try:
        if path.suffix.lower() == ".npy":
            # Now known to be small, but mapped, as the header may claim any shape.
            return np.load(path, mmap_mode="r", allow_pickle=False)
        return _numbers(content.decode("utf-8-sig"))
    except OSError as error:
        raise MimicError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, EOFError) as error:
        raise MimicError(f"Cannot read {path}: {str(error).rstrip('.')}.") from error


def _numbers(text: str) -> list[float]:
    """Takes a list as Python, NumPy or JSON print it."""
    return [_number(word) for word in re.findall(r"[^\s,\[\]()]+", text)]


def _number(word: str) -> float:
    try:
        return float(word.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        raise MimicError(f"{word[:40]!r} is not a number.") from None
