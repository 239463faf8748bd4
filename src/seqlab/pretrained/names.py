"""Whether --init names a run, a published model's folder, or a model on the Hugging Face hub."""

import difflib
import os
import re
from pathlib import Path

from seqlab.errors import SeqlabError
from seqlab.files import user_path
from seqlab.run.folder import MANIFEST, RUNS

CONFIG = "config.json"
EXAMPLES = {
    "causal": "HuggingFaceTB/SmolLM2-135M",
    "encoder": "sentence-transformers/all-MiniLM-L6-v2",
    "multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}
HUB_NAME = re.compile(r"(?P<owner>\w[\w.-]*)/(?P<model>\w[\w.-]*)(@(?P<revision>[\w./-]+))?", re.A)


def published_name(init: object) -> str | None:
    """OWNER/MODEL or an absolute folder; or None for a run. Whatever looks like a mistyped folder
    is refused, so that its name never leaves the computer."""
    if not isinstance(init, str | os.PathLike):
        return None
    path = user_path(init)
    if path.exists():
        is_published = (path / CONFIG).is_file() and not (path / MANIFEST).exists()
        return str(path.absolute()) if is_published else None
    name = HUB_NAME.fullmatch(init) if isinstance(init, str) else None
    if name and name["revision"]:
        return name[0]
    near, name = _near(path), name if name and name["owner"].lower() != RUNS else None
    if name and not near and not path.parent.exists():
        return name[0]
    hint = f"Did you mean {near}?" if near else "A model on the hub is named OWNER/MODEL."
    hint += f" If it is on the hub, give {init}@main." if name else ""
    raise SeqlabError(f"{path} does not exist. {hint}")


def is_folder(name: str) -> bool:
    return not HUB_NAME.fullmatch(name)


def short_name(name: str) -> str:
    """Without a path, which can say who made the run."""
    return Path(name).name if is_folder(name) else name


def is_latin(text: str) -> bool:
    """Whether a model of English may suit it."""
    letters = [*filter(str.isalpha, text)]
    return sum(map(str.isascii, letters)) >= 0.99 * len(letters)


def _near(path: Path) -> str | None:
    """A run or a model's folder whose name is a slip of the finger from this one."""
    parents = [str(path.parent)]
    if not path.parent.exists():
        parents = difflib.get_close_matches(parents[0], [*map(str, Path().glob("*/"))])
    folders = (
        str(file.parent)
        for parent in parents
        for name in (MANIFEST, CONFIG)
        for file in Path(parent).glob(f"*/{name}")
    )
    return next(iter(difflib.get_close_matches(str(path), folders, n=1, cutoff=0.8)), None)
