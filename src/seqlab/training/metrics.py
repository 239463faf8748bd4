"""Figures for any tracker, while training: a line of JSON each, and a call."""

import json
from collections.abc import Callable
from typing import Any

from seqlab.run.folder import METRICS, Run

Callback = Callable[[dict[str, Any]], object]


class Metrics:
    def __init__(self, run: Run, callback: Callback | None, from_step: int) -> None:
        self.run, self.callback = run, callback
        if run.has(METRICS):  # drop what a killed run logged after its last save, and any torn line
            with run.reading(METRICS):
                lines = run.read(METRICS).split(b"\n")[:-1]
                kept = [
                    line for line in lines if from_step and json.loads(line)["step"] <= from_step
                ]
            run.write(METRICS, b"".join(line + b"\n" for line in kept))

    def log(self, record: dict[str, Any]) -> None:
        self.run.append(METRICS, json.dumps(record).encode() + b"\n")
        if self.callback:
            self.callback(dict(record))
