"""Data sets that can be given by name, and are downloaded once and checked."""

import hashlib
import os
import re
import tarfile
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from seqlab import console
from seqlab.data import cache
from seqlab.data.catalogue import DATASETS, Dataset
from seqlab.data.sources import Source
from seqlab.data.text import MAX_BYTES, opened
from seqlab.errors import SeqlabError
from seqlab.files import atomic_write, user_path

Pause = Callable[[], AbstractContextManager[object]]
"""Gives a block within which the budget's clock is stopped."""


def named(source: Source) -> Dataset | None:
    """The data set that `name` or `name:part` stands for. A file of that name comes first."""
    return (
        None
        if not isinstance(source, str) or _exists(source)
        else DATASETS.get(source.partition(":")[0])
    )


def locate(
    sources: Sequence[Source], part: str = "train", pause: Pause = nullcontext
) -> list[Path]:
    """The path of each name. A data set's bare name stands for the given part, if it has one."""
    paths = []
    for source in (source for source in sources if isinstance(source, str)):
        if dataset := named(source):
            chosen = source.partition(":")[2] or (part if part in dataset.parts else "train")
            if chosen not in dataset.parts:
                raise SeqlabError(f"{source}: the parts are {', '.join(dataset.parts)}.")
            paths += _files(dataset, chosen, pause)
        elif _exists(source):
            paths.append(user_path(source))
        elif "\n" in source or len(source) > 255:
            raise SeqlabError(
                f"DATA names files, but {console.shorten(source, 40)!r} looks like the text "
                "itself. Save it in a file, or in Python put it in a list."
            )
        else:
            raise SeqlabError(
                f"{source or repr('')} is not a file, a folder or a named data set "
                f"({', '.join(DATASETS)})."
            )
    return paths


def _exists(source: str) -> bool:
    return bool(source) and os.path.exists(user_path(source))  # noqa: PTH110 (takes any string)


def _files(dataset: Dataset, part: str, pause: Pause) -> list[Path]:
    if not dataset.archive:
        return [_fetch(dataset, *file, pause) for file in dataset.parts[part].items()]
    # A local copy can be the published archive, or one of this part alone.
    [(name, checksum)], local = dataset.parts[part].items(), _local_folder(dataset)
    if not (local and (local / name).is_file()):
        name, checksum = dataset.archive
    archive = _fetch(dataset, name, checksum, pause)

    def unpack(folder: Path) -> None:
        with pause():
            _unpack(archive, part, folder)

    return [cache.cached("archives", checksum, part, unpack)]


def _local_folder(dataset: Dataset) -> Path | None:
    return user_path(root) / dataset.folder if (root := os.environ.get("SEQLAB_DATA")) else None


def _fetch(dataset: Dataset, name: str, checksum: str, pause: Pause) -> Path:
    """The file, under its published name or unpacked. One that is there is never replaced."""
    published = dataset.published_as or (f"{name}.gz" if dataset.gzipped else name)
    local = _local_folder(dataset)
    folder = local or cache.root() / dataset.folder
    path = folder / (name if (folder / name).is_file() else published)
    if path.is_file():
        if _sha256(path) != checksum:
            raise SeqlabError(f"{path} is not the published file. Move it away.")
    elif local:
        raise SeqlabError(
            f"{path}, under SEQLAB_DATA, is missing. It is published at {dataset.url}{published}"
        )
    else:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with pause(), atomic_write(path, replace=True) as scratch:
                _download(dataset, scratch, checksum)
        except OSError as error:
            raise cache.unwritable(folder, error) from error
    return path


def _download(dataset: Dataset, path: Path, checksum: str) -> None:
    import requests

    url = dataset.url + path.name
    console.say(f"Downloading {url}")
    try:
        with requests.get(url, stream=True, timeout=30) as response, console.progress() as show:
            response.raise_for_status()
            total = int(response.headers.get("content-length", 0))
            with path.open("wb") as file:
                for chunk in response.iter_content(1 << 17):
                    file.write(chunk)
                    done = response.raw.tell()  # as sent, which may be compressed
                    show(done / total if total else 0, f"downloaded {done / 1e6:,.1f} MB")
        problem = None if _sha256(path) == checksum else "its checksum is wrong"
    except (requests.RequestException, SeqlabError) as error:
        problem = (
            "its checksum is wrong" if isinstance(error, SeqlabError) else type(error).__name__
        )
    if problem:
        raise SeqlabError(
            f"Could not download {url} ({problem}). "
            f"Or set SEQLAB_DATA to a folder that holds that file as {dataset.folder}/{path.name}."
        )


def _sha256(path: Path) -> str:
    """Of a lone .gz file's contents, since packing them again changes its bytes."""
    with path.open("rb") if ".tar." in path.name else opened(path, MAX_BYTES) as file:
        return hashlib.sha256(file.read()).hexdigest()


def _unpack(archive: Path, part: str, folder: Path) -> None:
    """One part's labelled texts, as a folder for each class."""
    console.say(f"Unpacking {archive.name}")
    with tarfile.open(archive) as tar:
        for member in tar:
            found = re.search(rf"(?:^|/){part}/((?!unsup/)\w+/\w+\.txt)$", member.name)
            if found and (file := tar.extractfile(member)):
                (folder / found[1]).parent.mkdir(parents=True, exist_ok=True)
                (folder / found[1]).write_bytes(file.read())


def python_reference() -> str:
    """The language reference that ships with Python, with each paragraph only once."""
    from pydoc_data.topics import topics

    paragraphs = (part for topic in topics.values() for part in topic.strip("\n").split("\n\n"))
    # The same paragraph can be wrapped or indented differently in two topics.
    distinct = {" ".join(paragraph.split()): paragraph for paragraph in paragraphs}
    return "\n\n".join(distinct.values()) + "\n"
