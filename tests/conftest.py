import csv
import io
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import settings

import seqlab
from seqlab import models
from seqlab.cli import commands, main
from seqlab.console import say
from seqlab.data.sources import Inputs, ReadContext, as_sources
from seqlab.tasks import pipeline
from seqlab.tasks.configure import configure
from seqlab.tasks.setup import Setup
from seqlab.training import loop
from seqlab.web.server import running

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")

ROOT = Path(__file__).parent.parent
CUES = {"very good": "lovely", "-1": "awful", "01": "plain", "NA": "unsure", "体育": "足球比赛"}
DIGITS = str.maketrans("0123456789", "零一二三四五六七八九")
TINY = {"width": 32, "layers": 2, "quiet": True, "device": "cpu"}
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no cuda device")
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals or files")


def tiny(model=None, **options):
    """`TINY` and these options, less the sizes that the model has no use for."""
    unused = models.find(model).capabilities.unused if model else ()
    return {k: v for k, v in (TINY | options).items() if k not in unused} | {"model": model}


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


def chinese(sentences=300):
    rng = random.Random(0)
    who, where = ["老国王", "水手", "我的姑姑", "她的猫"], ["在河边", "在市场上", "在桥下"]
    did, what = ["找到了", "卖掉了", "修好了"], ["一盏灯笼。", "红色的船。", "两个苹果。\n"]
    return "".join(rng.choice(part) for _ in range(sentences) for part in (who, where, did, what))


def reviews(count=400, seed=0, cues=CUES):
    rng, filler, rows = random.Random(seed), names(80), []
    for label in rng.choices(list(cues), k=count):
        words = [*rng.sample(filler, 4), cues[label]]
        rows.append((" ".join(rng.sample(words, 5)), label))
    return rows


def as_csv(rows, header=("text", "label")):
    file = io.StringIO()
    csv.writer(file).writerows([header, *rows])
    return file.getvalue()


def numerals(count=1500):
    rng = random.Random(0)
    numbers = [str(rng.randrange(10 ** rng.randint(2, 5))) for _ in range(count)]
    return [(number, number.translate(DIGITS)) for number in numbers]


def sales(days=600, seed=0):
    """A weekly pattern on a slope, with noise of standard deviation 1."""
    time, noise = np.arange(days), np.random.default_rng(seed).normal(size=days)
    values = 10 + 0.02 * time + np.array([0, 2, 4, 1, 9, 14, -6])[time % 7] + noise
    return pd.DataFrame({"date": pd.date_range("2020-01-06", periods=days), "sales": values})


def required(found, name):
    """Something that .ci/run installs. Elsewhere, a test that needs a missing one is skipped."""
    if not found:
        (pytest.fail if os.environ.get("REQUIRE_PROGRAMS") else pytest.skip)(f"{name} is missing")
    return found


def program(name):
    return required(shutil.which(name), name)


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
    monkeypatch.setattr(pipeline, "measured_speed", lambda hardware: hardware.speed)
    monkeypatch.delenv("SEQLAB_DATA", raising=False)
    monkeypatch.setenv("SEQLAB_CACHE", str(tmp_path / ".cache"))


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
        code, handler = 0, signal.getsignal(signal.SIGTERM)
        try:
            main()
        except SystemExit as stop:
            code = stop.code or 0
        signal.signal(signal.SIGTERM, handler)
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


@pytest.fixture(scope="session")
def judge(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reviews")
    (folder / "reviews.csv").write_text(as_csv((t, f"{label} ") for t, label in reviews()), "utf-8")
    return seqlab.train(
        folder / "reviews.csv", out=folder / "run", task="classify", steps=60, **TINY
    )


@pytest.fixture(scope="session")
def speller(tmp_path_factory):
    folder = tmp_path_factory.mktemp("numerals")
    (folder / "pairs.tsv").write_text("\n".join(map("\t".join, numerals())), "utf-8")
    return seqlab.train(
        folder / "pairs.tsv",
        out=folder / "run",
        task="translate",
        steps=300,
        **TINY | {"layers": 1},
    )


@pytest.fixture(scope="session")
def prophet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sales")
    sales().to_csv(folder / "sales.csv", index=False)
    options = {"task": "forecast", "horizon": 7, "steps": 30, "quiet": True, "device": "cpu"}
    return seqlab.train(folder / "sales.csv", out=folder / "run", **options)


@pytest.fixture(scope="session")
def trained(writer, namer, judge, speller, prophet):
    return {
        "generate": writer,
        "items": namer,
        "classify": judge,
        "translate": speller,
        "forecast": prophet,
    }


@pytest.fixture(params=["generate", "items", "classify", "translate", "forecast"])
def each_task(request, trained):
    """A trained model of each task, whose data is in `manifest.data`."""
    return trained[request.param]


@contextmanager
def served(model):
    """The address of a server in this process."""
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        running(model, listener) as (worker, thread),
    ):
        threading.Thread(target=worker.work, args=[thread.is_alive], daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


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


def read_data(task, *paths, val=(), encoding=None, **keywords):
    """A task's data, read as `train` would. What the reader noticed goes to standard error."""
    inputs = Inputs(tuple(source for p in paths for source in as_sources(p)), as_sources(val))
    task, inputs, settings, options, _ = configure(inputs, {"task": task} | keywords)
    return task.read(inputs, Setup(settings, options), ReadContext(encoding, say), None)
