"""Data sets that can be given by name, and are downloaded once and checked."""

import hashlib
import os
import re
import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path

from seqlab.console import say
from seqlab.data import cache
from seqlab.data.catalogue import DATASETS, Dataset
from seqlab.data.text import opened
from seqlab.errors import SeqlabError


def named(source: str) -> Dataset | None:
    """The data set that `name` or `name:part` stands for. A file of that name comes first."""
    return None if Path(source).exists() else DATASETS.get(source.partition(":")[0])


def locate(sources: Sequence[str], part: str = "train") -> list[Path]:
    """The path of each source. A data set's bare name stands for the given part, if it has one."""
    paths = []
    for source in sources:
        if dataset := named(source):
            chosen = source.partition(":")[2] or (part if part in dataset.parts else "train")
            if chosen not in dataset.parts:
                raise SeqlabError(f"{source}: the parts are {', '.join(dataset.parts)}.")
            files = [_fetch(dataset, *file) for file in dataset.parts[chosen].items()]
            paths += [_unpacked(files[0], dataset, chosen)] if dataset.archive else files
        elif Path(source).exists():
            paths.append(Path(source))
        else:
            raise SeqlabError(
                f"{source} is not a file, a folder or a named data set ({', '.join(DATASETS)})."
            )
    return paths


def _fetch(dataset: Dataset, name: str, checksum: str) -> Path:
    if root := os.environ.get("SEQLAB_DATA"):
        path = Path(root, dataset.folder, name)
        if not path.is_file() or _sha256(path) != checksum:
            raise SeqlabError(
                f"{path}, under SEQLAB_DATA, is missing or is not the published file."
            )
        return path

    import pooch

    published, packed_sum = dataset.archive or (
        (name + ".gz", None) if dataset.gzipped else (name, checksum)
    )
    path, url = _cache(dataset) / published, dataset.url + published
    if not path.exists():
        say(f"Downloading {url}")
    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(url, packed_sum, published, path.parent)
        if packed_sum is None and _sha256(path) != checksum:
            raise ValueError(checksum)
    except (OSError, ValueError, SeqlabError) as error:
        path.unlink(missing_ok=True)
        reason = type(error).__name__ if isinstance(error, OSError) else "its checksum is wrong"
        raise SeqlabError(
            f"Could not download {url} ({reason}). "
            f"Or set SEQLAB_DATA to a folder that holds {dataset.folder}/{name}."
        ) from error
    return path


def _sha256(path: Path) -> str:
    with opened(path) as file:
        return hashlib.sha256(file.read()).hexdigest()


def _cache(dataset: Dataset) -> Path:
    return cache.root() / dataset.folder


def _unpacked(archive: Path, dataset: Dataset, part: str) -> Path:
    """A folder with one part's labelled texts. It appears only when it is complete."""
    folder = _cache(dataset) / part
    if not folder.exists():
        say(f"Unpacking {archive.name}")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(dir=folder.parent) as scratch,
            tarfile.open(archive) as tar,
        ):
            for member in tar:
                found = re.search(rf"(?:^|/)({part}/(?!unsup/)\w+/\w+\.txt)$", member.name)
                if found and (file := tar.extractfile(member)):
                    Path(scratch, found[1]).parent.mkdir(parents=True, exist_ok=True)
                    Path(scratch, found[1]).write_bytes(file.read())
            Path(scratch, part).rename(folder)
    return folder


def python_reference() -> str:
    """The language reference that ships with Python, with each paragraph only once."""
    from pydoc_data.topics import topics

    paragraphs = (part for topic in topics.values() for part in topic.strip("\n").split("\n\n"))
    # The same paragraph can be wrapped or indented differently in two topics.
    distinct = {" ".join(paragraph.split()): paragraph for paragraph in paragraphs}
    return "\n\n".join(distinct.values()) + "\n"
