"""Every task and model, through the command, the library and HTTP, on inputs that nothing was
tuned on (`pip install babel statsmodels`). It prints a Markdown table."""

import csv
import json
import subprocess
import sys
import sysconfig
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from babel import Locale, localedata
from harness import SCRATCH, budget, main, saved, seqlab, trained
from statsmodels import datasets

import seqlab as library
from seqlab.models import BUILT_IN

SECONDS = 5
NETWORKS = ("hybrid", "rnn", "gru", "lstm", "transformer")
MODELS = {  # the default is first
    "generate": sorted(BUILT_IN, key=lambda name: name != "hybrid"),
    "classify": ("blend", *NETWORKS, "tcn"),
    "translate": (*NETWORKS, "gpt"),
    "forecast": ("best", "linear", *NETWORKS, "tcn"),
}
LANGUAGES = "ar de es fi fr hi ja ko pt ru th uk".split()  # noqa: SIM905
COLUMNS = "Task, input, model", "Until training", "Training", "Steps", "Verdict", "Whole", "Peak MB"
COLUMNS += "Eval", "Command", "Load", "Library", "Server start", "HTTP"


def names_in(language: str) -> dict[tuple[str, str], str]:
    """Unicode CLDR's names of countries, languages, scripts and currencies."""
    locale, kinds = Locale(language), ("territories", "languages", "scripts", "currencies")
    return {(kind, code): name for kind in kinds for code, name in getattr(locale, kind).items()}


def source_files() -> list[tuple[str, str]]:
    """Python's standard library: each file's text, with its package."""
    root = Path(sysconfig.get_path("stdlib"))
    files = (
        f for f in sorted(root.glob("*/*.py")) if f.parent.name not in ("site-packages", "test")
    )
    return [(file.read_text("utf-8"), file.parent.name) for file in files]


def table(name: str, header: tuple[str, ...], rows: list[tuple[str, ...]]) -> Path:
    with (SCRATCH / name).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return SCRATCH / name


def seconds(work: Callable[[], object]) -> float:
    before = time.perf_counter()
    work()
    return time.perf_counter() - before


def over_http(run: Path, task: str, body: dict) -> tuple[float, float]:
    line, before = (
        [sys.executable, "-m", "seqlab", "serve", run, "--port", "0"],
        time.perf_counter(),
    )
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            address, local = (
                server.stdout.readline().decode().strip(),
                urllib.request.ProxyHandler({}),
            )
            fetch, headers = (
                urllib.request.build_opener(local).open,
                {"Content-Type": "application/json"},
            )
            fetch(f"{address}/api/model").read()
            request = urllib.request.Request(
                f"{address}/api/{task}", json.dumps(body).encode(), headers
            )
            return time.perf_counter() - before, seconds(lambda: fetch(request).read())
        finally:
            server.terminate()


def row(task: str, label: str, data: Path, *flags: object, texts: Sequence[str] = ()) -> Path:
    """The prediction is 500 characters or an item, these texts, or one forecast."""
    body = {"texts": [*texts]} if texts else {}
    given = [saved("texts.txt", "\n".join(texts))] if texts else []
    run = trained(data, "--task", task, "--time", budget(SECONDS), *flags)
    path, results = run["run"], json.loads((run["run"] / "results.json").read_text())
    began, training = results["history"]["began"] or results["seconds"], run["training_s"]
    loading, model = seconds(lambda: library.load(path, "cpu")), library.load(path, "cpu")
    figures = [
        seconds(model.rescore),
        seqlab(task, path, *given).seconds,
        loading,
        seconds(lambda: getattr(model, task)(*body.values())),
        *over_http(path, task, body),
    ]
    verdict = results["seconds"] - began - training
    costs = f"{began:.1f} | {training:.1f} | {run['steps']} | {verdict:.1f}"
    costs += f" | {run['command_s']:.1f} | {run['peak_mb']:.0f}"
    print(f"| {task}, {label} | {costs} | {' | '.join(f'{s:.2f}' for s in figures)} |", flush=True)
    return path


class Input(NamedTuple):
    label: str
    data: Path
    texts: Sequence[str] = ()


def to_generate() -> Iterator[Input]:
    yield Input("Hindi", saved("hindi.txt", "\n".join(names_in("hi").values())))
    yield Input("code", saved("code.txt", "".join(text for text, _ in source_files())))


def to_classify() -> Iterator[Input]:
    short = [(name, code) for code in LANGUAGES for name in [*names_in(code).values()][:300]]
    yield Input("names", table("short.csv", ("text", "label"), short), [t for t, _ in short[::4]])
    long = [
        (text[i : i + 6000], package)
        for text, package in source_files()
        for i in range(0, len(text), 6000)
    ]
    texts = [" ".join(text.split()) for text, _ in long[::20]]
    yield Input("code", table("long.csv", ("text", "label"), long), texts)


def to_translate() -> Iterator[Input]:
    english = names_in("en")
    everything = [code for code in sorted(localedata.locale_identifiers()) if len(code) == 2]
    for label, codes in (("Chinese", ["zh"]), ("all languages", everything)):
        pairs = [
            (f"{c}: {english[key]}", name)
            for c in codes
            for key, name in names_in(c).items()
            if key in english
        ]
        texts = [source for source, _ in pairs[:: len(pairs) // 200]][:200]
        yield Input(label, table(f"{label}.csv", ("source", "target"), pairs), texts)


def to_forecast() -> Iterator[Input]:
    economy = datasets.macrodata.load_pandas().data.iloc[:, 2:]
    economy.index = pd.date_range("1959", periods=len(economy), freq="QS", name="date")
    yield Input("economy", saved("economy.csv", economy.to_csv()))
    rng, days = np.random.default_rng(0), pd.date_range("2020", periods=1500, name="date")
    rates = rng.gamma(2, 10, 500) * rng.uniform(0.5, 1.5, (7, 500))[days.day_of_week]
    shops = pd.DataFrame(rng.poisson(rates), days).add_prefix("shop ")
    yield Input("shops", saved("shops.csv", shops.to_csv()))


# Each gives a small input and then a large one.
INPUTS = dict(zip(MODELS, (to_generate, to_classify, to_translate, to_forecast), strict=True))


def rows(models: slice) -> None:
    for task, inputs in INPUTS.items():
        for label, data, texts in inputs():
            for name in MODELS[task][models]:
                row(task, f"{label}, `{name}`", data, "--model", name, texts=texts)


def default_models(seeds: range) -> None:
    rows(slice(1))


def other_models(seeds: range) -> None:
    rows(slice(1, None))


def on_time(seeds: range) -> None:
    """How far the other models overrun on the large inputs."""
    for task, inputs in INPUTS.items():
        _, large = inputs()
        for name in MODELS[task][1:]:
            run = trained(large.data, "--task", task, "--time", budget(SECONDS), "--model", name)
            share = run["command_s"] / budget(SECONDS)
            print(f"{task}, {large.label}, {name}: {share:.2f} of the budget", flush=True)


def table_of(*sections: Callable[[range], None]) -> None:
    library.tune_process()
    print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
    main(*sections)


if __name__ == "__main__":
    table_of(default_models, other_models, on_time)
