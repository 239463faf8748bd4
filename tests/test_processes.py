"""Several processes, started by the real torchrun on loopback; and gradient accumulation."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch
from conftest import posix_only

import seqlab

pytestmark = posix_only

# In fp32, since Muon's bf16 would magnify rounding.
OPTIONS = {
    "steps": 7,
    "width": 16,
    "layers": 2,
    "dropout": 0.1,
    "precision": "fp32",
    "device": "cpu",
}


def torchrun(*arguments):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    launcher += [
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    ]
    line = [*launcher, "-m", "seqlab", "train", *map(str, arguments)]
    loopback = os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    return subprocess.Popen(
        line, env=loopback, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def flags(**options):
    return [part for name, value in options.items() for part in (f"--{name}", value)]


def assert_alike(first, second):
    assert first.history["best_step"] > 0
    states = first.module.state_dict(), second.module.state_dict()
    torch.testing.assert_close(*states, atol=2e-3, rtol=0)


@pytest.mark.parametrize(
    "each_task", ["generate", "classify", "translate", "forecast"], indirect=True
)
def test_two_processes_and_accumulation_match_one_doubled_batch(each_task):
    data = each_task.manifest.data
    options = OPTIONS | {"task": each_task.task, "model": "hybrid"}
    out, err = torchrun(*data, *flags(**options, batch=6)).communicate()
    assert err.count("Saved in") == 1 and len(list(Path("runs").iterdir())) == 1, err
    doubled = seqlab.train(data, batch=12, quiet=True, **options)
    assert_alike(seqlab.load(out.strip()), doubled)
    assert_alike(seqlab.train(data, batch=4, accumulate=3, quiet=True, **options), doubled)
    with pytest.raises(AssertionError):
        assert_alike(seqlab.train(data, batch=6, quiet=True, **options), doubled)


def test_processes_agree_on_when_to_stop(book):
    process = torchrun(book, "--time", 4, "--out", "run", "--device", "cpu")
    assert process.communicate()[0] == "run\n" and process.returncode == 0
    assert seqlab.load("run").history["step"] > 0


@pytest.mark.parametrize("rank, name", [(1, "SIGKILL"), (0, "SIGKILL"), (1, "SIGTERM")])
def test_losing_a_process_loses_no_checkpoint(book, rank, name):
    number = getattr(signal, name)
    process = torchrun(book, *flags(**OPTIONS | {"steps": 100}, batch=2, context=16, out="run"))
    while not Path("run/checkpoint.safetensors").exists():
        assert process.poll() is None
        time.sleep(0.005)
    workers = {
        child.environ().get("RANK"): child for child in psutil.Process(process.pid).children()
    }
    workers[str(rank)].send_signal(number)
    assert "Stopped at step" in process.communicate()[1] or number == signal.SIGKILL
    model = seqlab.load("run")
    assert not model.results and model.history["step"] >= 10
    if (rank, number) != (1, signal.SIGKILL):  # any number of processes can finish it
        seqlab.train(out="run", resume=True, quiet=True, device="cpu")
    else:
        torchrun("--resume", "--out", "run", "--device", "cpu").communicate()
    assert seqlab.load("run").results["history"]["step"] == 100


def test_processes_replace_a_run(book, prophet):
    shutil.copytree(prophet.path, "run")
    assert torchrun(book, *flags(**OPTIONS, out="run"), "--overwrite").communicate()[0] == "run\n"
    assert seqlab.load("run").task == "generate" and not Path("run/.replacement").exists()
