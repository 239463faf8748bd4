"""The GPU's path. What a CPU can check runs everywhere, and the rest where there is a GPU."""

import shutil

import pytest
import torch
from conftest import TINY, command

import seqlab
from seqlab import SeqlabError, tasks
from seqlab.config import Settings
from seqlab.tasks.generate.job import GenerateJob
from seqlab.tasks.job import Request
from seqlab.training.device import Hardware, choose_hardware
from seqlab.training.step import Stepper
from seqlab.training.team import Team


def stepper(model, hardware, **options):
    settings = Settings(task=model.task, steps=5000, dropout=0.1, compile=False, **options)
    job = tasks.job_class(model.task)(Request(tuple(model.manifest["data"]), settings, hardware))
    return Stepper(job, Team(), seed=0, pieces=2)


@pytest.fixture(params=["cuda", "mps"])
def gpu(request):
    if not getattr(torch, request.param).is_available():
        pytest.skip(f"no {request.param} device")
    return request.param


def test_a_step_never_reads_from_the_device(each_task, monkeypatch):
    """Tensors on the meta device have no values, so reading one fails, as does mixing devices."""
    monkeypatch.setattr(Hardware, "autocast", lambda self: torch.autocast("cpu", enabled=False))
    monkeypatch.setattr("seqlab.models.tokens.working_precision", lambda x: x)
    step = stepper(each_task, Hardware(torch.device("meta"), torch.float32, speed=60))
    assert step(0, 1.0).is_meta


def test_running_out_of_memory_cuts_the_batch_or_says_so(book, monkeypatch):
    options, loss = TINY | {"steps": 5, "batch": 8, "precision": "fp32"}, GenerateJob.loss
    whole = seqlab.train(book, **options)

    def within(rows):
        def limited(job, tokens):
            if len(tokens) > rows:
                raise torch.OutOfMemoryError("CUDA out of memory")
            return loss(job, tokens)

        monkeypatch.setattr(GenerateJob, "loss", limited)
        return seqlab.train(book, **options)

    torch.testing.assert_close(
        within(2).module.state_dict(), whole.module.state_dict(), atol=2e-3, rtol=0
    )
    with pytest.raises(SeqlabError, match=r"Out of memory.*--width"):
        within(0)


@pytest.mark.skipif(not shutil.which("g++"), reason="no compiler")
def test_a_compiled_run_learns_as_an_eager_one_does(book, cli):
    """On the best device: with CUDA, through its graphs."""
    flags = "--steps", 20, "--width", 16, "--layers", 1, "--dropout", 0, "--precision", "fp32"
    said = cli("train", book, *flags, "--compile", "--out", "compiled").err
    assert "Compiling" in said and "without compiling" not in said
    assert "Compiling" not in cli("train", book, *flags, "--out", "eager").err
    compiled, eager = (
        seqlab.load(name).evaluate()["nats_per_char"] for name in ("compiled", "eager")
    )
    assert compiled == pytest.approx(eager, rel=0.01)


@pytest.mark.parametrize(
    ("steps", "model", "compiles"),
    [(200, "hybrid", False), (10**6, "hybrid", True), (10**6, "lstm", False)],
)
def test_only_a_long_run_of_one_shape_is_compiled_unasked(book, steps, model, compiles):
    settings = Settings(task="generate", steps=steps, model=model)
    assert (
        GenerateJob(Request((str(book),), settings, choose_hardware("cpu"))).plan.compile
        == compiles
    )


def test_with_no_compiler_it_stays_eager(book):
    flags = "--steps", 3, "--width", 8, "--layers", 1, "--compile"
    process = command(
        "train", book, *flags, env={"CXX": "/absent", "TORCHINDUCTOR_CACHE_DIR": "cold"}
    )
    assert b"without compiling" in process.communicate()[1] and process.returncode == 0


def test_gpu_runs_open_on_the_cpu(gpu, each_task):
    data, key = each_task.manifest["data"], each_task.headline[0]
    model = seqlab.train(data, task=each_task.task, steps=100, **TINY | {"device": gpu})
    on_cpu = seqlab.load(model.path, "cpu").evaluate(data)[key]
    assert on_cpu == pytest.approx(model.evaluate(data)[key], rel=0.05)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no cuda device")
def test_gpu_steps_do_not_synchronise(each_task):
    step = stepper(each_task, choose_hardware("cuda"))
    step(0, 1.0)
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = step(1, 1.0)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()
