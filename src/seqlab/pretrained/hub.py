"""A model's files on the Hugging Face hub, and in that library's cache."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import errors
from tqdm import tqdm

from seqlab import console
from seqlab.errors import SeqlabError
from seqlab.pretrained.names import CONFIG

WEIGHTS = re.compile(r"model(-\d+-of-\d+)?\.safetensors")
SETTINGS = re.compile(r"[^/]+\.(json|txt|model|jinja)|README\.md|LICENSE|\w+_Pooling/config\.json")
TIMEOUT = 10  # seconds


class Unreachable(SeqlabError):
    """The hub did not say whether it has the model."""


class Repository:
    """Where the hub is out of reach, a model that is in the cache will do."""

    def __init__(self, name: str, revision: str) -> None:
        self.name, self.sizes = name, dict[str, int]()
        try:
            with self._explained():
                info = huggingface_hub.HfApi().model_info(
                    name, revision=revision, files_metadata=True, timeout=TIMEOUT
                )
        except Unreachable:
            if not (folder := cached_folder(name, revision)):
                raise
            console.say(f"The hub is out of reach, so {name} is taken from the cache.")
            self.folder = folder
            return
        self.sizes = {file.rfilename: file.size or 0 for file in info.siblings or ()}
        if CONFIG not in self.sizes or not any(map(WEIGHTS.fullmatch, self.sizes)):
            raise not_safetensors(name)
        # Asking by the revision as it was given is what records it, for use offline.
        self.folder = Path(self._download(CONFIG, revision, lambda _: None)).parent

    def fetch(self, pattern: re.Pattern[str]) -> None:
        """Download the files that match, unless they are there."""
        names = [n for n in self.sizes if pattern.fullmatch(n) and not (self.folder / n).exists()]
        total, done = max(1, sum(self.sizes[name] for name in names)), 0
        with console.quietly(not names or pattern is not WEIGHTS), console.progress() as show:
            console.say(f"Downloading {self.name}, {total / 1e6:,.0f} MB. The clock is stopped.")

            def report(before: int, received: int) -> None:
                show((before + received) / total, f"{(before + received) / 1e6:,.0f} MB")

            for name in names:
                self._download(name, self.folder.name, partial(report, done))
                done += self.sizes[name]

    def _download(self, file: str, revision: str, report: Any) -> str:
        class Progress(tqdm):
            def __init__(self, initial: int = 0, **_: Any) -> None:
                super().__init__(initial=initial, disable=True)

            def update(self, n: Any = 1) -> None:
                self.n += n or 0
                report(self.n)

        with self._explained():
            return huggingface_hub.hf_hub_download(
                self.name, file, revision=revision, tqdm_class=Progress
            )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except errors.GatedRepoError as error:
            raise SeqlabError(
                f"{self.name} is gated. Accept its terms at https://huggingface.co/{self.name}, "
                "and then log in: hf auth login"
            ) from error
        except errors.RevisionNotFoundError as error:
            raise SeqlabError(f"{self.name} has no such revision.") from error
        except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
            raise SeqlabError(
                f"{self.name} is neither a folder here nor a model on the Hugging Face hub. "
                "Check its spelling; or, if it is private, log in: hf auth login"
            ) from error
        except Exception as error:  # its HTTP clients have no class in common
            reason = console.shorten(str(error) or type(error).__name__, 160)
            if isinstance(error, errors.HfHubHTTPError):
                reason = f"it answered {error.response.status_code}."
            raise Unreachable(
                f"{self.name} is not a folder here, and cannot be downloaded from the Hugging "
                f"Face hub: {reason}\nCheck the name and the network, or give --init a folder "
                "that holds the model."
            ) from error


def cached_folder(name: str, revision: str) -> Path | None:
    config = huggingface_hub.try_to_load_from_cache(name, CONFIG, revision=revision)
    return Path(config).parent if isinstance(config, str) else None


def not_safetensors(name: str) -> SeqlabError:
    return SeqlabError(
        f"{name} has no {CONFIG} with a whole model.safetensors. seqlab loads no other kind of "
        "weights, since a pickle can run code."
    )
