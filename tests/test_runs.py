"""Runs survive interruption, failure and being moved."""

import ast
import errno
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from conftest import (
    ROOT,
    TINY,
    assert_same_weights,
    command,
    ctrl_c,
    names,
    posix_only,
    prose,
    tiny,
)
from hypothesis import given
from hypothesis import strategies as st

import seqlab
from seqlab import Interrupted, SeqlabError, models
from seqlab.run.folder import Run
from seqlab.tasks.generate.objective import NextTokenObjective
from seqlab.training.budget import Budget, Clock


@pytest.mark.parametrize("model", models.BUILT_IN)
def test_every_model_resumes_to_identical_weights_and_then_samples(book, at_step, model):
    options = tiny(model, steps=12, dropout=0.2, context=16, batch=4)
    whole = seqlab.train(book, out="whole", **options)
    at_step(7, ctrl_c)
    with pytest.raises(Interrupted, match="--resume --out halves"):
        seqlab.train(book, out="halves", **options)
    assert len(seqlab.load("halves").generate(length=10)) == 10
    resumed = seqlab.train(out="halves", resume=True, quiet=True)
    assert_same_weights(whole, resumed)
    assert len(resumed.generate("The", length=200)) == 203
    # The saved score was taken from the network in memory, and this one from the loaded network.
    assert resumed.rescore()["nats_per_char"] == resumed.evaluate()["nats_per_char"]


def test_the_seed_matters_and_the_callers_random_state_is_left_alone(book):
    before = torch.get_rng_state()
    first, second = (seqlab.train(book, steps=3, seed=seed, **TINY) for seed in (1, 2))
    assert torch.equal(before, torch.get_rng_state())
    assert not torch.equal(first.module.embedding.weight, second.module.embedding.weight)


def test_resume_refuses_changed_data_or_settings(write, at_step):
    data = write("book.txt", prose())
    at_step(3, ctrl_c)
    with pytest.raises(Interrupted):
        seqlab.train(data, steps=8, out="run", **TINY)
    with pytest.raises(SeqlabError, match="--steps cannot change"):
        seqlab.train(out="run", resume=True, steps=9)
    data.write_text(prose(seed=1))
    with pytest.raises(SeqlabError, match="data is not what"):
        seqlab.train(out="run", resume=True)
    moved = write("moved.txt", prose())
    assert seqlab.train(moved, steps=8, out="run", resume=True, **TINY).results


def test_resume_refuses_a_default_that_the_run_did_not_have(book, cli, at_step):
    at_step(3, ctrl_c)
    assert cli("train", book, "--steps", 8, "--seed", 5, "--out", "run").code == 130
    assert "--seed cannot change" in cli("train", "--resume", "--out", "run", "--seed", 0).err
    with pytest.raises(SeqlabError, match="--seed cannot change"):
        seqlab.train(out="run", resume=True, seed=0)
    with pytest.raises(SeqlabError, match="--init cannot change"):
        seqlab.train(out="run", resume=True, init="other")
    assert cli("train", "--resume", "--out", "run", "--seed", 5, "--recipe", "tuned").code == 0


def test_resume_checks_the_data_of_a_finished_run(each_task, write):
    [data] = map(Path, each_task.manifest.data)
    moved = write(f"moved/{data.name}", data.read_bytes())
    assert seqlab.train(moved, out=each_task.path, resume=True, quiet=True).results
    moved.write_bytes(b"\n".join(data.read_bytes().split(b"\n")[:-30]))
    with pytest.raises(SeqlabError, match="data is not what"):
        seqlab.train(moved, out=each_task.path, resume=True)


@posix_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_signalled_command_leaves_a_run_that_loads_and_resumes(book, name):
    number = getattr(signal, name)
    process = command("train", book, "--steps", 300, "--width", 16, "--batch", 2, "--out", "run")
    while not Path("run/checkpoint.safetensors").exists():
        assert process.poll() is None
        time.sleep(0.005)
    process.send_signal(number)
    _, err = process.communicate()
    assert process.returncode == (-9 if number == signal.SIGKILL else 130)
    assert b"Traceback" not in err
    assert seqlab.load("run").evaluate()["nats_per_char"] > 0
    assert seqlab.train(out="run", resume=True, quiet=True).results["history"]["step"] == 300


def test_a_full_disk_keeps_the_earlier_checkpoint(book, at_step, monkeypatch):
    def no_space(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        at_step(11, lambda: patch.setattr(os, "fsync", no_space))
        with pytest.raises(SeqlabError, match="No space left"):
            seqlab.train(book, steps=20, out="run", **TINY)
    assert not list(Path("run").glob(".*.partial"))
    assert Run(Path("run")).read_tensors("checkpoint.safetensors")[1]["step"] == 10
    resumed = seqlab.train(out="run", resume=True, quiet=True)
    assert_same_weights(resumed, seqlab.train(book, steps=20, **TINY))


@pytest.mark.parametrize("options", [{}, {"model": "bigram", "recipe": "classic"}])
def test_divergence_stops_and_keeps_good_weights(book, options):
    with pytest.raises(SeqlabError, match=r"diverged.*--lr"):
        seqlab.train(book, steps=50, lr=1e6, out="run", **tiny(**options))
    assert seqlab.load("run").evaluate()["perplexity"] < 2000


def test_an_overfitted_run_keeps_its_best_weights_and_reports_copying(write):
    data = write("few.txt", "\n".join(names(40)))
    model = seqlab.train(data, steps=300, dropout=0.0, **TINY)
    losses = [check["held_out"] for check in model.results["history"]["checks"]]
    assert model.evaluate()["nats_per_char"] == pytest.approx(min(losses), rel=0.01)
    assert min(losses) < losses[-1]
    assert "Kept the weights" in model.verdict and "Copied:" in model.verdict


def test_a_long_budget_on_little_data_stops_early(write):
    model = seqlab.train(write("few.txt", "\n".join(names(400))), time="1h", quiet=True)
    assert "nothing more to gain" in model.verdict


def test_a_time_budget_ends_training_by_the_clock(book, monkeypatch):
    ticks = iter(range(10**9))
    monkeypatch.setattr(Clock, "__call__", lambda self: next(ticks) / 20)
    results = seqlab.train(book, time=10, **TINY).results
    assert 9 <= results["seconds"] <= 10.5 and results["history"]["ending"] == "budget"


@pytest.mark.parametrize("slow", [{0}, {1}, {0, 1}, {4}], ids=str)
def test_a_slow_validation_does_not_waste_the_budget(book, monkeypatch, slow):
    now, count, val_loss = [0.0], itertools.count(), NextTokenObjective.val_loss

    def clock(self):
        now[0] += 0.02
        return now[0]

    def held_up(job):
        now[0] += 3 * (next(count) in slow)
        return val_loss(job)

    monkeypatch.setattr(Clock, "__call__", clock)
    monkeypatch.setattr(NextTokenObjective, "val_loss", held_up)
    records = []
    results = seqlab.train(book, time=30, batch=2, callback=records.append, **TINY).results
    assert 29 <= results["seconds"] <= 30.5 and results["history"]["step"] > 100
    falling = [record["lr"] for record in records if record["step"] > 30]
    assert falling == sorted(falling, reverse=True)


@given(st.lists(st.tuples(st.floats(0, 5), st.floats(0, 100)), max_size=12))
def test_progress_never_goes_back_however_the_reserve_changes(events):
    now, shares = [2.0], []
    budget = Budget(10**9, 30, lambda: now[0], began=2.0)
    for seconds, reserve in [(0, 1), *events]:
        now[0] += seconds
        shares.append(budget.done(1))
        budget.reserve(reserve)
        assert budget.done(1) == pytest.approx(shares[-1]) and 20 < budget.deadline <= 30
    assert shares == sorted(shares)


def test_nothing_is_replaced_unasked(book, write):
    seqlab.train(book, steps=1, out="run", **TINY)
    notes, weights = write("run/notes.txt", "mine"), Path("run/model.safetensors").read_bytes()
    with pytest.raises(SeqlabError, match="--overwrite"):
        seqlab.train(book, steps=2, out="run", **TINY)
    with pytest.raises(SeqlabError, match="minimum"):
        seqlab.train(write("empty.txt", ""), out="run", overwrite=True)
    assert Path("run/model.safetensors").read_bytes() == weights
    seqlab.train(book, steps=2, out="run", overwrite=True, **TINY)
    assert Path("run/model.safetensors").read_bytes() != weights and notes.exists()
    for other in (write("work/thesis.txt", "mine").parent, notes):
        with pytest.raises(SeqlabError, match="is not a run"):
            seqlab.train(book, steps=1, out=other, overwrite=True)


def test_two_commands_cannot_train_in_one_folder(book):
    with Run(Path("run")).locked(), pytest.raises(SeqlabError, match="Another seqlab command"):
        seqlab.train(book, steps=1, out="run", **TINY)


def test_a_moved_run_works_without_its_data_and_holds_none_of_it(write):
    data, other = write("book.txt", prose()), write("other.txt", prose(50, seed=9))
    model = seqlab.train(data, steps=20, out="run", **TINY)
    sample, held_out, score = model.generate(seed=0), model.evaluate(), model.evaluate(other)
    data.unlink()
    moved = seqlab.load(shutil.move("run", "elsewhere"))
    assert (moved.generate(seed=0), moved.evaluate()) == (sample, held_out)
    assert moved.evaluate(other)["nats_per_char"] == score["nats_per_char"]
    assert "frequencies" in moved.evaluate(other)["baseline"]["name"]
    for file in Path("elsewhere").iterdir():
        assert b"the market" not in file.read_bytes()


@pytest.mark.parametrize("name", ["run.json", "model.safetensors", "tokenizer.json"])
def test_a_truncated_file_is_named(writer, name):
    file = Path(shutil.copytree(writer.path, "copy"), name)
    file.write_bytes(file.read_bytes()[:100])
    with pytest.raises(SeqlabError, match=f"{name} is missing or damaged"):
        seqlab.load("copy")


def test_a_newer_format_asks_for_an_upgrade(write):
    with pytest.raises(SeqlabError, match="newer seqlab"):
        seqlab.load(write("run/run.json", json.dumps({"seqlab_format": 99})).parent)


@posix_only
def test_fifty_kills_at_random_moments(book):
    alone = os.environ | {"OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
    line = [sys.executable, ROOT / "tests/kill_at_random.py", book, "25"]
    outcomes = ast.literal_eval(subprocess.check_output(line, env=alone, text=True))
    assert sum(outcomes.values()) == 50 and {"loaded", "nothing", "old"} <= outcomes.keys()


def test_every_damaged_file_of_every_task_gets_a_message(each_task, cli):
    for name in (file.name for file in each_task.path.glob("[a-z]*") if file.suffix != ".jsonl"):
        file = Path(shutil.copytree(each_task.path, name), name)
        file.write_bytes(file.read_bytes()[:40])
        outcome = cli("eval", name, *each_task.manifest.data)
        assert outcome.code == 1 and f"{name} is missing or damaged" in outcome.err
        assert file.stat().st_size == 40


def test_metrics_reach_a_file_and_a_callback_while_training(book, at_step):
    seen = []

    def logged():
        return [json.loads(line) for line in Path("run/metrics.jsonl").read_text().splitlines()]

    def track(record):
        assert logged()[-1] == record and not Path("run/results.json").exists()
        seen.append(record)

    at_step(9, ctrl_c)
    with pytest.raises(Interrupted):
        seqlab.train(book, steps=20, out="run", callback=track, **TINY)
    with Path("run/metrics.jsonl").open("a") as file:
        file.write('{"step": 15, "held_out": 1}\n{"step": 1')  # as a kill could leave it
    model = seqlab.train(out="run", resume=True, quiet=True, callback=track)
    checks = [(check["step"], check["held_out"]) for check in model.history["checks"]]
    assert [(r["step"], r["held_out"]) for r in logged() if "held_out" in r] == checks
    assert logged() == seen and {"seconds", "lr", "training"} <= seen[-1].keys()
