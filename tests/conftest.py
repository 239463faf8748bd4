import io
import os
import random
import signal
import subprocess
import sys
from typing import NamedTuple

import pytest
import torch
from hypothesis import settings

import seqlab
from seqlab.cli import commands, main
from seqlab.training import loop

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")

TINY = {"width": 32, "layers": 2, "quiet": True, "device": "cpu"}


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


def prose(sentences=400, seed=0):
    """Paragraphs of made-up sentences, with enough pattern for a tiny model to learn."""
    rng = random.Random(seed)
    who = ["the miller", "a sailor", "my aunt", "the old king", "her cat", "some stranger"]
    did = ["found", "painted", "carried", "forgot", "mended", "sold"]
    what = ["a lantern", "the red boat", "two apples", "his letter", "that ladder", "a drum"]
    where = ["by the river", "at dawn", "in the market", "under a bridge", "after supper"]

    def sentence():
        return " ".join(map(rng.choice, (who, did, what, where))).capitalize() + "."

    return "".join(sentence() + (" " if i % 5 < 4 else "\n\n") for i in range(sentences))


def names(count=600, seed=0):
    rng = random.Random(seed)
    syllables = ["ka", "lo", "mi", "ren", "sa", "tu", "vi", "no", "el", "da"]
    return ["".join(rng.choices(syllables, k=rng.randint(2, 4))) for _ in range(count)]


def command(*arguments, **options):
    """Start the real command in a process of its own."""
    env = os.environ | options.pop("env", {})
    line = [sys.executable, "-m", "seqlab", *map(str, arguments)]
    return subprocess.Popen(
        line, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options
    )


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run the command in this process."""

    def run(*arguments, stdin=""):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["seqlab", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        monkeypatch.setattr(commands, "CLOCK", commands.Clock())
        code = 0
        try:
            main()
        except SystemExit as stop:
            code = stop.code or 0
        return Outcome(code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def book(tmp_path_factory):
    path = tmp_path_factory.mktemp("book") / "book.txt"
    path.write_text(prose())
    return path


@pytest.fixture(scope="session")
def writer(book):
    return seqlab.train(book, steps=120, context=32, out=book.parent / "run", **TINY)


@pytest.fixture(scope="session")
def namer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("names")
    (folder / "names.txt").write_text("\n".join(names()))
    return seqlab.train(folder / "names.txt", steps=120, out=folder / "run", **TINY)


@pytest.fixture
def at_step(monkeypatch):
    """Arrange for something to happen once, just after the given step."""

    def arrange(step, action):
        original, pending = loop.Trainer._step, [action]

        def hooked(trainer, rate):
            original(trainer, rate)
            if trainer.history.step == step and pending:
                pending.pop()()

        monkeypatch.setattr(loop.Trainer, "_step", hooked)

    return arrange


def ctrl_c():
    signal.raise_signal(signal.SIGINT)


def assert_same_weights(first, second):
    torch.testing.assert_close(
        first.module.state_dict(), second.module.state_dict(), atol=0, rtol=0
    )
