"""Plans follow the measured speed under --time, and only then."""

import pytest
from conftest import TINY, ctrl_c, numerals

import seqlab
from seqlab import Interrupted
from seqlab.tasks import pipeline
from seqlab.tasks.generate import task as generate
from seqlab.tasks.translate import task as translate
from seqlab.training import speed
from seqlab.training.cost import COST
from seqlab.training.device import choose_hardware


@pytest.mark.parametrize(("ratio", "found"), [(1.1, 1), (2.1, 2), (0.5, 0.5), (0.01, 0.25)])
def test_a_measured_speed_is_rounded_and_bounded(ratio, found, monkeypatch):
    cpu = choose_hardware("cpu")
    assert speed.measured_speed(cpu) > 0
    monkeypatch.setattr(speed, "_probe_seconds", lambda *_: COST.probe_seconds / cpu.speed / ratio)
    assert speed.measured_speed(cpu) == pytest.approx(found * cpu.speed)


def test_only_a_time_budget_asks_and_a_resume_does_not_ask_again(book, monkeypatch, at_step):
    speeds = [0.25]
    monkeypatch.setattr(pipeline, "measured_speed", lambda _: speeds.pop())
    assert seqlab.train(book, steps=1, **TINY).manifest.speed == choose_hardware("cpu").speed
    at_step(1, ctrl_c)
    with pytest.raises(Interrupted):
        seqlab.train(book, time=1, out="run", **TINY)
    assert seqlab.train(out="run", resume=True, quiet=True).manifest.speed == 0.25


def test_only_what_there_is_time_for_is_encoded(book, write, cli, monkeypatch):
    monkeypatch.setattr(pipeline, "measured_speed", lambda _: 0.01)
    monkeypatch.setattr(generate, "MIN_REACH", 4000)
    monkeypatch.setattr(translate, "MIN_PAIRS", 100)
    pairs = write("pairs.tsv", "\n".join(map("\t".join, numerals())))
    for data in ((book,), (pairs, "--task", "translate")):
        timed = cli("train", *data, "--time", 0.5)
        assert timed.code == 0 and "There is time for at most" in timed.err
        assert "There is time" not in cli("train", *data, "--steps", 1).err
