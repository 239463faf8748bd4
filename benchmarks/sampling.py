"""How fast text comes: beside llama.cpp on the same weights, if `llama-bench` is on the PATH."""

import json
import shutil
import statistics
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

from harness import SCRATCH, main, seqlab, trained

import seqlab as library


@cache
def run() -> Path:
    return trained("shakespeare", "--time", 30)["run"]


def until_output(*arguments: object) -> float:
    before = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.PIPE
    ) as process:
        process.stdout.read(1)
        waited = time.perf_counter() - before
        process.stdout.read()
    return waited


def start_up(seeds: range) -> None:
    commands = (
        ("-uc", "import torch; print()"),
        ("-m", "seqlab", "generate", run(), "--length", 500),
    )
    times = [[until_output(*command) for command in commands] for _ in range(7)]
    bare, first = map(statistics.median, zip(*times, strict=True))
    print(f"import torch: {bare:.2f} s; first text: {first:.2f} s")
    print(f"--help: {statistics.median(seqlab('--help').seconds for _ in range(5)):.2f} s")


def streams(seeds: range) -> None:
    model = library.load(run(), "cpu")

    def rate(label: str, count: int, length: int, repeats: int = 5) -> None:
        times = []
        for seed in range(repeats):
            before = time.perf_counter()
            text = "".join(model.samples(n=count, length=length, seed=seed))
            times.append(time.perf_counter() - before)
        seconds = statistics.median(times)
        letters, tokens = len(text) / seconds, len(model.tokenizer.encode(text)) / seconds
        print(f"{label}: {letters:.0f} characters/s, {tokens:.0f} tokens/s, {seconds:.1f} s")

    rate("one stream", 1, 2000)
    rate("64 streams", 64, 1000)
    if shutil.which("llama-bench"):
        file = library.export(model, "gguf", SCRATCH / "model.gguf")
        half = str(model.plan.shape.context // 2)  # the cache is between half full and full
        line = [
            "llama-bench",
            "-m",
            file,
            "-p",
            "0",
            "-d",
            half,
            "-n",
            half,
            "-t",
            "1,2",
            "-r",
            "30",
        ]
        for entry in json.loads(
            subprocess.check_output([*line, "-o", "json"], stderr=subprocess.DEVNULL)
        ):
            print(f"llama.cpp, {entry['n_threads']} threads: {entry['avg_ts']:.0f} tokens/s")


if __name__ == "__main__":
    library.tune_process()
    main(start_up, streams)
