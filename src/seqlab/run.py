"""The run folder: JSON and safetensors files, each replaced whole or not at all."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import filelock
import safetensors
import safetensors.torch
from torch import Tensor

from seqlab.errors import SeqlabError

FORMAT = 2
MANIFEST = "run.json"
WEIGHTS = "model.safetensors"
CHECKPOINT = "checkpoint.safetensors"
TOKENIZER = "tokenizer.json"
TABLES = "tables.safetensors"
OUTLOOK = "forecast.safetensors"
RESULTS = "results.json"
METRICS = "metrics.jsonl"
LOCK = ".lock"
FILES = (RESULTS, OUTLOOK, METRICS, CHECKPOINT, WEIGHTS, TABLES, TOKENIZER, MANIFEST)


@dataclass(frozen=True)
class Run:
    """Reads and writes the files of one run."""

    path: Path

    def has(self, name: str) -> bool:
        return (self.path / name).is_file()

    @property
    def is_blank(self) -> bool:
        """Whether there is nothing here, or only what a run leaves before its first save."""
        return not self.path.exists() or (
            self.path.is_dir() and all(map(_ours, self.path.iterdir()))
        )

    def manifest(self) -> dict[str, Any]:
        """The settings and plan, once the folder is known to be a run that this version reads."""
        if self.is_blank:
            state = "is empty" if self.path.exists() else "does not exist"
            raise SeqlabError(f"{self.path} {state}: nothing was saved there yet.")
        if not self.has(MANIFEST):
            raise SeqlabError(f"{self.path} is not a seqlab run: it has no {MANIFEST}.")
        manifest = self.read_json(MANIFEST)
        if not isinstance(manifest, dict) or not isinstance(manifest.get("seqlab_format"), int):
            raise SeqlabError(f"{self.path} is not a seqlab run: another program wrote {MANIFEST}.")
        if manifest["seqlab_format"] > FORMAT:
            raise SeqlabError(f"{self.path} was saved by a newer seqlab. Upgrade to open it.")
        return manifest

    def check_free(self, overwrite: bool) -> None:
        """Refuse a folder that holds anything, unless it is a run that may be replaced."""
        if self.has(MANIFEST):
            self.manifest()
            if not overwrite:
                unfinished = "" if self.has(RESULTS) else "--resume to finish it, "
                raise SeqlabError(
                    f"{self.path} already holds a run. "
                    f"Give {unfinished}--overwrite to replace it, or another --out."
                )
        elif not self.is_blank:
            raise SeqlabError(f"{self.path} exists and is not a run. Choose another --out.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other commands from writing here. The system frees the lock if this one dies."""
        with self._writing(LOCK):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                held = filelock.FileLock(self.path / LOCK).acquire(blocking=False)
            except filelock.Timeout:
                raise SeqlabError(f"Another seqlab command is training in {self.path}.") from None
        with held:
            yield

    def remove(self, *names: str) -> None:
        for name in names:
            (self.path / name).unlink(missing_ok=True)

    def write(self, name: str, content: bytes) -> None:
        """Write beside the file and then rename, so that a crash leaves the earlier version."""
        partial = self.path / f".{name}.partial"
        try:
            with self._writing(name):
                with partial.open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
                partial.replace(self.path / name)
        finally:
            partial.unlink(missing_ok=True)

    def append(self, name: str, content: bytes) -> None:
        with self._writing(name), (self.path / name).open("ab") as file:
            file.write(content)

    def write_json(self, name: str, value: object) -> None:
        self.write(name, (json.dumps(value, indent=1) + "\n").encode())

    def write_tensors(self, name: str, tensors: Mapping[str, Tensor], notes: object = None) -> None:
        on_cpu = {key: tensor.detach().cpu().contiguous() for key, tensor in tensors.items()}
        self.write(name, safetensors.torch.save(on_cpu, {"notes": json.dumps(notes)}))

    def read_json(self, name: str) -> Any:
        with self.reading(name):
            return json.loads((self.path / name).read_text("utf-8"))

    def read_tensors(self, name: str) -> tuple[dict[str, Tensor], Any]:
        """The tensors and the notes that were saved with them."""
        with self.reading(name), safetensors.safe_open(self.path / name, "pt") as file:
            tensors = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
            return tensors, json.loads(file.metadata()["notes"])

    @contextmanager
    def reading(self, name: str) -> Iterator[None]:
        """Report a failure to make sense of this file as damage to it."""
        try:
            yield
        except SeqlabError:
            raise
        except Exception as error:  # tokenizers raises nothing narrower
            reason = str(error).splitlines()[0] if str(error) else type(error).__name__
            raise SeqlabError(f"{self.path / name} is missing or damaged: {reason}") from error

    @contextmanager
    def _writing(self, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise SeqlabError(
                f"Cannot save in {self.path}: {error.strerror} ({name}). "
                "Whatever was saved before is intact."
            ) from error


class FollowedRun(Run):
    """A run that another process is writing. This one only reads it."""

    def write(self, name: str, content: bytes) -> None:
        pass

    append = write


def new_folder(name: str) -> Path:
    """Create the first of runs/name, runs/name-2, ... that does not exist."""
    stem = re.sub(r"[^\w-]+", "-", name).strip("-")[:60] or "run"
    for number in count(1):
        path = Path("runs", stem if number == 1 else f"{stem}-{number}")
        try:
            path.mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return path


def _ours(file: Path) -> bool:
    return file.name == LOCK or file.name in (f".{name}.partial" for name in FILES)
