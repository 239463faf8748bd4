"""--overwrite keeps the old run until the new one is whole, and a loaded model never changes."""

import errno
import os
import shutil
from pathlib import Path

import pytest
import torch
from conftest import TINY, as_csv, assert_same_weights, ctrl_c, reviews, sales

import seqlab
from seqlab import Interrupted, SeqlabError
from seqlab.run.folder import Run
from seqlab.tasks.generate.objective import NextTokenObjective

NEW = TINY | {"steps": 6, "seed": 1, "out": "run", "overwrite": True}


def contents(folder="run"):
    files = (file for file in Path(folder).rglob("*") if file.name != ".lock")
    return {file.name: file.is_file() and file.read_bytes() for file in files}


@pytest.fixture
def old(prophet, write):
    """A run of another task, with files that the new one lacks, and one of the user's."""
    shutil.copytree(prophet.path, "run")
    write("run/notes.txt", "mine")
    return contents()


def raising(error):
    def fail(*_):
        raise error

    return fail


@pytest.mark.parametrize("failure", ["full disk", "memory", "divergence"])
def test_a_failed_replacement_changes_nothing(old, book, monkeypatch, failure):
    if failure == "full disk":
        monkeypatch.setattr(os, "fsync", raising(OSError(errno.ENOSPC, "No space left")))
    if failure == "memory":
        monkeypatch.setattr(
            NextTokenObjective, "loss", raising(torch.OutOfMemoryError("out of memory"))
        )
    with pytest.raises(SeqlabError, match=r"intact|still holds the old run"):
        seqlab.train(book, **NEW | {"steps": 50, "lr": 1e6 if failure == "divergence" else None})
    assert contents() == old


def test_an_interrupted_replacement_resumes(old, book, at_step, prophet):
    at_step(3, ctrl_c)
    with pytest.raises(Interrupted, match=r"(?s)still holds the old run.*--resume --out run$"):
        seqlab.train(book, **NEW)
    assert seqlab.load("run").forecast().equals(prophet.forecast())
    with pytest.raises(SeqlabError, match="--resume to finish its replacement"):
        seqlab.train(book, out="run")
    resumed = seqlab.train(out="run", resume=True, quiet=True)
    whole = seqlab.train(book, **NEW | {"out": "whole"})
    assert_same_weights(resumed, whole)
    assert contents().keys() == contents("whole").keys() | {"notes.txt"}


def test_the_folder_is_the_old_or_the_new_run_after_every_change_to_it(
    old, book, monkeypatch, prophet
):
    moments = []

    def copying_after(change):
        def changed(path, *arguments, **options):
            change(path, *arguments, **options)
            moments.append(shutil.copytree("run", f"moment-{len(moments)}"))

        return changed

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(Path, name, copying_after(getattr(Path, name)))
        new = seqlab.train(book, **NEW | {"steps": 2})
    tasks = []
    for moment in moments:
        model = seqlab.load(moment)
        model.run.files.pop("checkpoint.safetensors", None)
        assert model.run.files == (new if model.task == "generate" else prophet).run.files
        tasks.append(model.task)
        again = seqlab.train(book, resume=True, **NEW | {"steps": 2, "out": moment})
        assert_same_weights(again, new)
        assert contents(moment).keys() == contents().keys()
    assert tasks == sorted(tasks) and min(map(tasks.count, ("forecast", "generate"))) > 5


def test_a_model_that_is_loaded_during_a_swap_is_of_one_run(old, book, monkeypatch):
    read, pending = Run.read, [lambda: seqlab.train(book, **NEW)]

    def overtaken(run, name):
        if name == "model.safetensors" and pending:
            pending.pop()()
        return read(run, name)

    monkeypatch.setattr(Run, "read", overtaken)
    assert len(seqlab.load("run").generate(length=5)) == 5


def answers(model):
    ask = {
        "generate": lambda: model.samples(n=5, seed=0, length=30, new_only=model.sampler.items),
        "classify": lambda: model.classify(["a lovely day", "awful"]),
        "translate": lambda: model.translate("305"),
        "forecast": lambda: [model.forecast(data).to_csv() for data in (None, sales(620))],
    }
    return ask[model.task](), model.verdict, model.history, model.evaluate(model.manifest.data)


def test_a_loaded_model_never_changes(each_task, write, monkeypatch):
    model = seqlab.load(shutil.copytree(each_task.path, "run"))
    other = write("other.csv", as_csv(reviews(60, cues={"x": "lovely", "y": "awful"})))
    seqlab.train(other, task="classify", **NEW)
    monkeypatch.chdir(write("elsewhere/file", "").parent)
    assert answers(model) == answers(each_task) and model.path.is_dir()
    assert model.verdict.split("\n")[-1][:12] in seqlab.report(model).read_text("utf-8")
    tuned = seqlab.train(model.manifest.data, init=model, steps=1, quiet=True)
    assert tuned.task == model.task
