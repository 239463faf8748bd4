"""What the recipes choose for each task, at a few sizes and budgets, is as it was stored.

After a deliberate change, store them again with UPDATE_PLANS=1, and read the difference.
"""

import json
import os
from dataclasses import asdict
from pathlib import Path

import pytest
from conftest import ROOT, as_csv, chinese, names, numerals, prose, reviews, sales

import seqlab
from seqlab.training import device, loop

DATA = {
    "short prose": ("generate", "txt", lambda: prose(400)),
    "long prose": ("generate", "txt", lambda: prose(12_000)),
    "names": ("generate", "txt", lambda: "\n".join(names(3000))),
    "chinese": ("generate", "txt", lambda: chinese(2000).replace("\n", "")),
    "few reviews": ("classify", "csv", lambda: as_csv(reviews(200))),
    "many reviews": ("classify", "csv", lambda: as_csv(reviews(3000))),
    "numerals": ("translate", "tsv", lambda: "\n".join(map("\t".join, numerals(3000)))),
    "sentences": (
        "translate",
        "csv",
        lambda: as_csv(((t, t[::-1]) for t, _ in reviews(2000)), ("source", "target")),
    ),
    "short series": ("forecast", "csv", lambda: sales(120).to_csv(index=False)),
    "long series": ("forecast", "csv", lambda: sales(9000).to_csv(index=False)),
}
BUDGETS = [{"time": 10}, {"time": 1200}, {"steps": 500}, {"epochs": 3}]
MODELS = {
    "short prose": ["bigram", "attention", "block", "gpt", "rnn", "lstm", "transformer", "tcn"],
    "few reviews": ["gru", "block"],
    "numerals": ["gru", "hybrid"],
    "short series": ["linear", "tcn"],
}


class Planned(Exception):
    pass


def flattened(plan):
    parts = asdict(plan)
    return json.loads(json.dumps(parts.pop("shape") | parts.pop("optimization") | parts))


@pytest.mark.parametrize("name", DATA)
def test_the_plans_are_as_stored(write, monkeypatch, name):
    def stop(trainer):
        raise Planned(trainer.task.plan)

    monkeypatch.setattr(loop.Trainer, "fit", stop)
    monkeypatch.setattr(device, "_speed", lambda *_: 1.0)
    task, ending, make = DATA[name]
    data, found = write(f"data.{ending}", make()), {}
    for options in BUDGETS + [{"time": 60, "model": model} for model in MODELS.get(name, [])]:
        with pytest.raises(Planned) as planned:
            seqlab.train(data, task=task, device="cpu", quiet=True, **options)
        found[" ".join(f"{k} {v}" for k, v in options.items())] = flattened(planned.value.args[0])
    stored = ROOT / "tests/plans" / Path(name.replace(" ", "-")).with_suffix(".json")
    if os.environ.get("UPDATE_PLANS"):
        lines = (f"{json.dumps(key)}: {json.dumps(plan)}" for key, plan in found.items())
        stored.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")
    expected = json.loads(stored.read_bytes())
    assert found.keys() == expected.keys()
    for key, plan in found.items():
        assert plan == {name: pytest.approx(value) for name, value in expected[key].items()}, key
