"""The GPU's path. What a CPU can check runs everywhere, and the rest where there is a GPU."""

import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from conftest import TINY, assert_same_weights, command, ctrl_c, needs_cuda

import seqlab
from seqlab import SeqlabError, api
from seqlab.data.sources import Inputs
from seqlab.tasks import pipeline
from seqlab.tasks.configure import configure
from seqlab.tasks.generate.objective import NextTokenObjective
from seqlab.tasks.model import trained_model
from seqlab.training import trial
from seqlab.training.budget import Clock
from seqlab.training.device import Hardware, choose_hardware
from seqlab.training.distributed import Distributed
from seqlab.training.step import Stepper


def objective(data, **given):
    return pipeline._objective(
        configure(Inputs(tuple(map(str, data))), given), None, None, Distributed(), Clock()
    )


def stepper(model, hardware, **options):
    options |= {"steps": 5000, "dropout": 0.1, "compile": False, "device": "cpu"}
    (task := objective(model.manifest.data, task=model.task, **options)).place(hardware)
    return Stepper(task, Distributed(), seed=0, micro_batches=2)


@pytest.fixture(params=["cuda", "mps"])
def gpu(request):
    if not getattr(torch, request.param).is_available():
        pytest.skip(f"no {request.param} device")
    return request.param


def test_a_step_never_reads_from_the_device(each_task, monkeypatch):
    """Tensors on the meta device have no values, so reading one fails, as does mixing devices."""
    monkeypatch.setattr(Hardware, "autocast", lambda self: torch.autocast("cpu", enabled=False))
    for module in ("models.embedding", "kernels.cross_entropy"):
        monkeypatch.setattr(f"seqlab.{module}.working_precision", lambda x: x)
    step = stepper(each_task, Hardware(torch.device("meta"), torch.float32, speed=60))
    assert step(0, 1.0).is_meta


def test_running_out_of_memory_cuts_the_batch_or_says_so(book, monkeypatch):
    options, loss = TINY | {"steps": 5, "batch": 8, "precision": "fp32"}, NextTokenObjective.loss
    whole = seqlab.train(book, **options)

    def within(rows):
        def limited(job, tokens):
            if len(tokens) > rows:
                raise torch.OutOfMemoryError("CUDA out of memory")
            return loss(job, tokens)

        monkeypatch.setattr(NextTokenObjective, "loss", limited)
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
    assert objective([book], steps=steps, model=model, device="cpu").plan.compile == compiles


def test_with_no_compiler_it_stays_eager(book):
    flags = "--steps", 3, "--width", 8, "--layers", 1, "--compile"
    process = command(
        "train", book, *flags, env={"CXX": "/absent", "TORCHINDUCTOR_CACHE_DIR": "cold"}
    )
    assert b"without compiling" in process.communicate()[1] and process.returncode == 0


def test_gpu_runs_open_on_the_cpu(gpu, each_task):
    data, key = each_task.manifest.data, each_task.headline[0]
    model = seqlab.train(data, task=each_task.task, steps=100, **TINY | {"device": gpu})
    on_cpu = seqlab.load(model.path, "cpu").evaluate(data)[key]
    assert on_cpu == pytest.approx(model.evaluate(data)[key], rel=0.05)


@needs_cuda
def test_gpu_steps_do_not_synchronise(each_task):
    step = stepper(each_task, choose_hardware("cuda"))
    step(0, 1.0)
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = step(1, 1.0)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()


@pytest.mark.parametrize("where", ["import", "backward"])
def test_any_failure_to_compile_leaves_an_eager_run(book, cli, monkeypatch, where):
    def unreadable(*_):
        raise UnicodeDecodeError("gbk", b"\x94", 0, 1, "illegal multibyte sequence")

    def compile(loss, **_):
        if where == "import":
            unreadable()
        return lambda *tensors: (value := loss(*tensors), value.register_hook(unreadable))[0]

    monkeypatch.setattr(torch, "compile", compile)
    flags = "--steps", 3, "--width", 8, "--device", "cpu"
    assert "without compiling: 'gbk'" in cli("train", book, *flags, "--compile", "--out", "a").err
    cli("train", book, *flags, "--out", "b")
    assert_same_weights(seqlab.load("a"), seqlab.load("b"))


def test_a_resume_can_do_without_compiling(book, cli, monkeypatch, at_step):
    monkeypatch.setattr(torch, "compile", lambda loss, **_: loss)
    at_step(2, ctrl_c)
    assert "Compiling" in cli("train", book, "--steps", 4, "--compile", "--out", "run").err
    outcome = cli("train", "--resume", "--out", "run", "--no-compile")
    assert outcome.code == 0 and "Compiling" not in outcome.err


@pytest.mark.parametrize(
    ("pieces", "fits", "modes"),
    [(1, 8, ["reduce-overhead"]), (2, 8, [None]), (1, 4, ["reduce-overhead", None])],
)
def test_cuda_graphs_are_only_for_whole_batches(writer, monkeypatch, pieces, fits, modes):
    step, used = stepper(writer, choose_hardware("cpu"), batch=8), []

    def compile(loss, mode, **_):
        def limited(tokens):
            if len(tokens) > fits:
                raise torch.OutOfMemoryError("CUDA out of memory")
            return loss(tokens)

        used.append(mode)
        return limited

    monkeypatch.setattr(torch, "compile", compile)
    monkeypatch.setattr(Hardware, "has_cuda_graphs", True)
    step.micro_batches, step.task.plan = pieces, replace(step.task.plan, compile=True)
    step.warm_up()
    assert step(0, 1.0).isfinite() and used == modes


def test_clipping_works_on_a_device_without_foreach(book, monkeypatch):
    options = {"model": "gru", "recipe": "classic", "steps": 3, "batch": 2, "quiet": True}
    expected = seqlab.train(book, **options)
    for name in ("_has_foreach_support", "_device_has_foreach_support"):
        monkeypatch.setattr(torch.nn.utils.clip_grad, name, lambda *_: False)
    found = seqlab.train(book, **options)
    torch.testing.assert_close(found.module.state_dict(), expected.module.state_dict())


@pytest.fixture
def apple(monkeypatch):
    """The CPU under another name, with the speed and the faults that a test gives it."""
    gpu = SimpleNamespace(hardware=Hardware(torch.device("cpu"), torch.float32, 7), used=None)
    gpu.seconds, gpu.fault, now, loss = 1, lambda loss: loss, [0.0], NextTokenObjective.loss

    def faulty(job, tokens):
        gpu.used = job.hardware is gpu.hardware
        now[0] += gpu.seconds if gpu.used else 1
        return gpu.fault(loss(job, tokens)) if gpu.used else loss(job, tokens)

    monkeypatch.setattr(NextTokenObjective, "loss", faulty)
    monkeypatch.setattr(trial, "time", SimpleNamespace(perf_counter=lambda: now[0]))
    monkeypatch.setattr(trial, "MIN_SECONDS", 0)
    monkeypatch.setattr(pipeline, "has_mps", lambda: True)
    monkeypatch.setattr(
        pipeline,
        "choose_hardware",
        lambda name, _: gpu.hardware if name == "mps" else choose_hardware("cpu", "fp32"),
    )
    monkeypatch.setattr(api, "trained_model", lambda run, _: trained_model(run, "cpu"))
    return gpu


def lacking(loss):
    raise NotImplementedError("The operator is not implemented for the MPS device")


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"seconds": 0.5}, None),
        ({"seconds": 3}, "no faster than the CPU"),
        ({"seconds": 0.5, "fault": lambda loss: 1.1 * loss}, "other results than the CPU"),
        ({"seconds": 0.5, "fault": lacking}, "not implemented"),
    ],
)
def test_mps_is_used_only_if_it_is_right_and_faster(book, apple, cli, changes, said):
    vars(apple).update(changes)
    outcome = cli("train", book, "--time", 0.1, "--width", 16)
    assert outcome.code == 0 and apple.used == (said is None)
    assert said in outcome.err if said else "Not using" not in outcome.err


def test_a_named_mps_may_be_slow_but_not_wrong_and_its_trial_leaves_no_trace(book, apple):
    options, apple.seconds = TINY | {"steps": 3}, 3
    on_cpu = seqlab.train(book, **options)
    assert_same_weights(seqlab.train(book, **options | {"device": "mps"}), on_cpu)
    assert apple.used
    apple.fault = lambda loss: 1.1 * loss
    with pytest.raises(SeqlabError, match=r"other results.*--device cpu"):
        seqlab.train(book, **options | {"device": "mps"})


@pytest.mark.parametrize(
    ("model", "work", "used"), [("gpt", 1, True), ("gpt", 1e12, False), ("lstm", 1, False)]
)
def test_under_steps_the_device_does_not_depend_on_the_clock(
    book, apple, monkeypatch, model, work, used
):
    monkeypatch.setattr(trial, "MIN_STEP_WORK", work)
    apple.seconds = 3 if used else 0.1
    seqlab.train(book, model=model, steps=1, quiet=True)
    assert apple.used == used
