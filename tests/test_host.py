"""The library in someone else's program: it changes nothing there, and relies on nothing."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from conftest import TINY, assert_same_weights, prose, sales

import seqlab
from seqlab import SeqlabError

HOST = """
import csv, ctypes, gc, logging, os, random, signal, sys, threading, warnings
import numpy, torch, pandas, sklearn.svm, seqlab.api

def state():
    return (
        dict(os.environ), csv.field_size_limit(), gc.get_threshold(), logging.root.manager.disable,
        signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM), torch.get_num_threads(),
        torch.get_rng_state().tolist(), random.getstate(), numpy.random.get_state()[1].tolist(),
    )

opened, real = [], ctypes.CDLL.__getattr__
ctypes.CDLL.__getattr__ = lambda self, name: opened.append(name) or real(self, name)
before = state()
model = seqlab.train(sys.argv[1], task="classify", steps=2, quiet=True)
seqlab.load(model.path).evaluate(sys.argv[1])
assert state() == before and "mallopt" not in opened
seqlab.tune_process()
assert state() != before and ("mallopt" in opened or sys.platform != "linux")
"""


def test_the_library_leaves_its_process_as_it_was(judge, monkeypatch):
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        monkeypatch.delenv(name, raising=False)  # the command, run in this process, has set them
    subprocess.run([sys.executable, "-c", HOST, *judge.manifest.data], check=True)


@contextmanager
def float64():
    torch.set_default_dtype(torch.float64)
    try:
        yield
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


MODES = {
    "no_grad": torch.no_grad,
    "inference_mode": torch.inference_mode,
    "float64": float64,
    "autocast": lambda: torch.autocast("cpu", torch.bfloat16),
    "another device": lambda: torch.device("meta"),
}


def answer(model):
    return {
        "generate": lambda: (model.generate(length=20, seed=0), model.inspect("ka").tokens),
        "classify": lambda: model.explain("a lovely day"),
        "translate": lambda: (model.translate("305"), model.align("305").weights.tolist()),
        "forecast": lambda: model.forecast(sales(620)).to_csv(),
    }[model.task]()


@pytest.mark.parametrize("mode", MODES)
def test_the_callers_torch_settings_change_nothing(each_task, mode):
    options = TINY | {"task": each_task.task, "steps": 4}
    data, key = each_task.manifest.data, each_task.headline[0]
    plain = seqlab.train(data, **options)
    with MODES[mode]():
        model = seqlab.train(data, **options)
        found = answer(model), model.evaluate(data)[key]
    assert_same_weights(model, plain)
    is_rounded = mode == "autocast" and model.task != "forecast"  # as the caller asked
    assert is_rounded or found == (answer(plain), plain.evaluate(data)[key])


def test_a_tilde_is_the_home_folder(write, monkeypatch, tmp_path):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    write("home/book.txt", prose())
    seqlab.train("~/book.txt", out="~/run", steps=1, **TINY)
    assert seqlab.load("~/run").data and seqlab.train("~/book.txt", init="~/run", steps=1).results
    seqlab.export("~/run", "hf", "~/hf"), seqlab.report("~/run", "~/page.html")
    assert {path.name for path in Path("home").iterdir()} == {"book.txt", "run", "hf", "page.html"}
    assert not Path("~").exists()


@pytest.mark.parametrize("data", [prose(), prose().replace("\n", " "), "a\0\nb"], ids=len)
def test_a_text_in_place_of_its_file_gets_a_short_message(writer, data):
    for use in (seqlab.train, writer.evaluate):
        with pytest.raises(SeqlabError, match="looks like the text itself") as error:
            use(data)
        assert len(str(error.value)) < 200


def test_an_empty_name_is_not_the_working_folder(write):
    write("private.txt", prose())
    with pytest.raises(SeqlabError, match="is not a file"):
        seqlab.train("")


def test_fp32_is_kept_for_scoring(book, monkeypatch):
    monkeypatch.setattr("seqlab.training.device._has_fast_bf16", lambda device: True)
    model = seqlab.load(seqlab.train(book, steps=5, precision="fp32", **TINY).path, "cpu")
    assert model.hardware.dtype == torch.float32
    assert model.rescore()["nats_per_char"] == model.evaluate()["nats_per_char"]
