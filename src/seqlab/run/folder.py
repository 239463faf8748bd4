"""The run folder: JSON and safetensors files, each replaced whole or not at all.

A run that is to replace another is built in a hidden folder inside it, so the user's own files
there stay where they are. The moment that it has its results, it is the run that readers get. Its
files are then copied up, which can be started again however often it is cut short.
"""

import json
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import filelock
import safetensors.torch
from torch import Tensor

from seqlab.errors import SeqlabError
from seqlab.files import SCRATCH_NAME, atomic_write, remove_folder, with_retries
from seqlab.run.manifest import FORMAT, Manifest, from_json

MANIFEST = "run.json"
WEIGHTS = "model.safetensors"
CHECKPOINT = "checkpoint.safetensors"
TOKENIZER = "tokenizer.json"
TABLES = "tables.safetensors"
OUTLOOK = "forecast.safetensors"
SCORED_WEIGHTS = "scored.safetensors"
RESULTS = "results.json"
METRICS = "metrics.jsonl"
LOCK = ".lock"
REPLACEMENT = ".replacement"
RUNS = "runs"
FILES = (
    MANIFEST,
    TOKENIZER,
    TABLES,
    WEIGHTS,
    CHECKPOINT,
    METRICS,
    OUTLOOK,
    SCORED_WEIGHTS,
    RESULTS,
)
"""In the order that they are first written."""


class Run:
    """Reads and writes the files of one run."""

    def __init__(self, path: Path, folder: Path | None = None) -> None:
        self.path = path
        """As the user knows it."""
        self.folder = folder or path.absolute()
        """Where the files are."""

    @property
    def replacement(self) -> "Run":
        return Run(self.path, self.folder / REPLACEMENT)

    @property
    def is_replacement(self) -> bool:
        return self.folder.name == REPLACEMENT

    @property
    def is_blank(self) -> bool:
        """Whether there is nothing here, or only what a run leaves before its first save."""
        if not self.folder.is_dir():
            return not self.folder.exists()
        names = (file.name for file in self.folder.iterdir())
        return all(name == LOCK or SCRATCH_NAME.fullmatch(name) for name in names)

    def has(self, name: str) -> bool:
        return (self.folder / name).is_file()

    def header(self) -> dict[str, Any]:
        """The manifest as it was saved, once that is known to be in a format that can be read."""
        if not self.has(MANIFEST):
            if not self.is_blank:
                raise SeqlabError(f"{self.path} is not a seqlab run: it has no {MANIFEST}.")
            state = "is empty" if self.folder.exists() else "does not exist"
            raise SeqlabError(f"{self.path} {state}: nothing was saved there yet.")
        manifest = self.read_json(MANIFEST)
        if not isinstance(manifest, dict) or not isinstance(manifest.get("seqlab_format"), int):
            raise SeqlabError(f"{self.path} is not a seqlab run: another program wrote {MANIFEST}.")
        if manifest["seqlab_format"] > FORMAT:
            raise SeqlabError(f"{self.path} was saved by a newer seqlab. Upgrade to open it.")
        return manifest

    def check_free(self, overwrite: bool) -> None:
        """Refuse a folder that holds anything, unless it is a run that may be replaced."""
        if self.has(MANIFEST):
            self.header()
            if not overwrite:
                resume = "" if self.has(RESULTS) else "--resume to finish it, "
                if self.replacement.has(MANIFEST):
                    resume = "--resume to finish its replacement, "
                raise SeqlabError(
                    f"{self.path} already holds a run. "
                    f"Give {resume}--overwrite to replace it, or another --out."
                )
        elif not self.is_blank:
            raise SeqlabError(f"{self.path} exists and is not a run. Choose another --out.")

    def snapshot(self) -> "Snapshot":
        """All the files as they were at one moment, even if another command is writing them."""
        while True:
            folder, versions = before = self.state()
            with suppress(FileNotFoundError):
                files = {name: Run(self.path, folder).read(name) for name in versions}
                if self.state() == before:
                    return Snapshot(self.path, self.folder, files, before)

    def state(self) -> tuple[Path, dict[str, tuple[int, int]]]:
        """Where the run's files now are, and something that changes with each of them."""
        source = self.replacement if self.replacement.has(RESULTS) else self
        versions = {}
        for name in filter(source.has, FILES):
            with suppress(FileNotFoundError):
                status = (source.folder / name).stat()
                versions[name] = status.st_ino, status.st_mtime_ns
        versions.pop(METRICS, None)  # which grows all the time, and is no part of a model
        return source.folder, versions

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other commands from writing here, and finish what a killed one left half done.

        The system frees the lock if this command dies.
        """
        with self._writing(LOCK):
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                held = filelock.FileLock(self.folder / LOCK).acquire(blocking=False)
            except filelock.Timeout:
                raise SeqlabError(f"Another seqlab command is training in {self.path}.") from None
        with held:
            for leftover in self.folder.glob(".seqlab-*"):
                if SCRATCH_NAME.fullmatch(leftover.name):
                    shutil.rmtree(leftover, ignore_errors=True)
            self.settle()
            yield

    def new_replacement(self) -> "Run":
        self.discard_replacement()
        with self._writing(REPLACEMENT):
            self.replacement.folder.mkdir()
        return self.replacement

    def discard_replacement(self) -> None:
        if self.replacement.folder.exists():
            with self._writing(REPLACEMENT):
                remove_folder(self.replacement.folder)

    def settle(self) -> None:
        """Move a finished replacement in, and drop a finished run's checkpoint."""
        if (new := self.replacement).has(RESULTS):
            self.remove(*reversed(FILES[1:]))  # with no manifest, the folder would not be a run
            for name in FILES:
                if new.has(name) and name != CHECKPOINT:
                    self.write(name, new.read(name))
            self.discard_replacement()
        if self.has(RESULTS):
            self.remove(CHECKPOINT)

    def remove(self, *names: str) -> None:
        for name in names:
            with self._writing(name):
                with_retries(partial((self.folder / name).unlink, missing_ok=True))

    def write(self, name: str, content: bytes) -> None:
        with self._writing(name), atomic_write(self.folder / name, replace=True) as scratch:
            scratch.write_bytes(content)

    def append(self, name: str, content: bytes) -> None:
        with self._writing(name), with_retries(lambda: (self.folder / name).open("ab")) as file:
            file.write(content)

    def write_json(self, name: str, value: object) -> None:
        self.write(name, (json.dumps(value, indent=1) + "\n").encode())

    def write_tensors(self, name: str, tensors: Mapping[str, Tensor], notes: object = None) -> None:
        on_cpu = {key: tensor.detach().cpu().contiguous() for key, tensor in tensors.items()}
        self.write(name, safetensors.torch.save(on_cpu, {"notes": json.dumps(notes)}))

    def read(self, name: str) -> bytes:
        return with_retries((self.folder / name).read_bytes)

    def read_json(self, name: str) -> Any:
        with self.reading(name):
            return json.loads(self.read(name))

    def read_tensors(self, name: str) -> tuple[dict[str, Tensor], Any]:
        """The tensors and the notes that were saved with them."""
        with self.reading(name):
            content = self.read(name)
            tensors = safetensors.torch.load(content)
            # The library gives metadata only from a file. Its header follows its 8-byte length.
            header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
            return tensors, json.loads(header["__metadata__"]["notes"])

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
                f"Cannot save in {self.path}: {error.strerror or error} ({name}). "
                "Whatever was saved before is intact."
            ) from error


class Snapshot(Run):
    """A run's files, held in memory: nothing that happens to its folder can change them."""

    def __init__(self, path: Path, folder: Path, files: dict[str, bytes], state: object) -> None:
        super().__init__(path, folder)
        self.files, self.taken_in = files, state

    def has(self, name: str) -> bool:
        return name in self.files

    def read(self, name: str) -> bytes:
        if name not in self.files:
            raise FileNotFoundError("no such file")
        return self.files[name]

    def write(self, name: str, content: bytes) -> None:
        self.files[name] = content

    def manifest(self) -> Manifest:
        """Of a run in the present format: see `migrations`."""
        with self.reading(MANIFEST):
            return from_json(self.header(), Manifest)


class FollowedRun(Run):
    """A run that another process is writing. This one only reads it."""

    def write(self, name: str, content: bytes) -> None:
        pass

    append = write


def new_folder(name: str) -> Path:
    """Create the first of runs/name, runs/name-2, ... that does not exist."""
    stem = re.sub(r"[^\w-]+", "-", name).strip("-")[:60] or "run"
    for number in count(1):
        path = Path(RUNS, stem if number == 1 else f"{stem}-{number}")
        try:
            path.mkdir(parents=True)
        except OSError as error:
            if path.exists():
                continue
            raise SeqlabError(f"Cannot create {path}: {error.strerror}. Give --out.") from error
        break
    return path
