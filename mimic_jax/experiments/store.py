"""A sweep's folder. Every write is atomic, and a result's document comes after its files."""

import contextlib
import fcntl
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mimic_jax import storage
from mimic_jax.errors import MimicError
from mimic_jax.experiments.cells import File, Job, Result, digest_of
from mimic_jax.experiments.working import Outcome

MANIFEST, RESULTS, TABLES = "sweep.json", "results.csv", "tables.md"
_FOLDERS = ("cells", "plots", "tables")
_DOCUMENT, _ERROR = "cell.json", "error.txt"


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Claim the folder, after any other sweep that has it. A dead process holds no lock."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = (self.path / ".sweep.lock").open("a")
        except OSError as error:
            raise MimicError(f"Cannot write in {self.path}: {error.strerror}.") from error
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                print(f"Waiting for another sweep in {self.path} to finish.", file=sys.stderr)
                fcntl.flock(lock, fcntl.LOCK_EX)
            self._claim()
            yield

    def load(self, job: Job) -> Result | None:
        """The job's result, if it is all there and undamaged."""
        folder = self._folder(job)
        try:
            body = storage.read_document(folder / _DOCUMENT, "cell")
            files = {name: File.at(folder / name) for name in body["files"]}
            intact = {name: file.digest for name, file in files.items()} == body["files"]
            checksum = digest_of(body["values"])
            intact &= body.get("checksum", checksum) == checksum
            return Result(job.identity, body["values"], files) if intact else None
        except (MimicError, KeyError, TypeError):
            return None

    def save(self, job: Job, outcome: Outcome) -> Result:
        folder = self._folder(job)
        if outcome.error is not None:
            storage.write_atomic(folder / _ERROR, f"{outcome.error}\n\n{outcome.details}")
            return Result(job.identity, error=outcome.error)
        for name, content in outcome.files.items():
            storage.write_atomic(folder / name, content)
        files = {name: File.at(folder / name) for name in outcome.files}
        body = {
            "task": job.task,
            "settings": job.settings,
            "inputs": {name: file.digest for name, file in job.inputs.items()},
            "values": outcome.values,
            "checksum": digest_of(outcome.values),
            "files": {name: file.digest for name, file in files.items()},
            "seconds": outcome.seconds,
            "ran_on": outcome.details,
        }
        storage.write_document(folder / _DOCUMENT, "cell", body)
        (folder / _ERROR).unlink(missing_ok=True)
        return Result(job.identity, outcome.values, files)

    def is_published(self, stamp: str) -> bool:
        """Whether the tables and plots of exactly these results are there."""
        published, files = self._manifest()
        present = all((self.path / name).is_file() for name in (TABLES, *files))
        return published == stamp and present

    def publish(self, stamp: str, files: Mapping[str, str | bytes]) -> None:
        """Replace the tables and plots."""
        _, earlier = self._manifest()
        self._write_manifest(stamp=None, files=sorted({*earlier, *files}))
        for name, content in files.items():
            storage.write_atomic(self.path / name, content)
        for present in (*self.path.glob("plots/*"), *self.path.glob("tables/*")):
            name = present.relative_to(self.path).as_posix()
            if name in earlier and name not in files:
                present.unlink()
        self._write_manifest(stamp=stamp, files=sorted(files))

    def _claim(self) -> None:
        if (self.path / MANIFEST).exists():
            self._manifest()
            return
        for name in (RESULTS, TABLES, *_FOLDERS):
            if (self.path / name).exists():
                raise MimicError(
                    f"{self.path} holds {name}, which no sweep wrote. Choose another --out."
                )
        self._write_manifest(stamp=None, files=[])

    def _manifest(self) -> tuple[Any, list[str]]:
        body = storage.read_document(self.path / MANIFEST, "sweep")
        files = body.get("files")
        if not isinstance(files, list) or not all(isinstance(name, str) for name in files):
            raise MimicError(
                f"{self.path / MANIFEST} is damaged: its files must be a list of names."
            )
        return body.get("stamp"), files

    def _write_manifest(self, **body: Any) -> None:
        storage.write_document(self.path / MANIFEST, "sweep", body)

    def _folder(self, job: Job) -> Path:
        return self.path / "cells" / job.identity
