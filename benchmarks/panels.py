"""The panels of series that forecasters are compared on, and how a forecast of one is scored.

Each is a folder in SEQLAB_DATA with `train.csv.gz` and `test.csv.gz`, whose columns are `series`,
`step` or `date`, `value`, and any known inputs. It needs only pandas, so the peers use it too.
"""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

Forecast = Callable[[pd.DataFrame, pd.DataFrame], pd.DataFrame]
"""From the past and the future's known inputs, to the columns series, forecast, lower and upper."""


@dataclass(frozen=True)
class Panel:
    name: str
    horizon: int
    season: int

    def path(self, part: str) -> Path:
        return Path(os.environ["SEQLAB_DATA"], self.name, f"{part}.csv.gz")

    def read(self, part: str) -> pd.DataFrame:
        return pd.read_csv(self.path(part))

    @property
    def known(self) -> list[str]:
        return pd.read_csv(self.path("test"), nrows=1).columns[3:].tolist()

    def origins(
        self, names: list[str] | None = None
    ) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        """All the true values before each horizon of the test rows, and that horizon's rows."""
        past, test = (self.read(part) for part in ("train", "test"))
        if names:
            past, test = (rows[rows["series"].isin(names)] for rows in (past, test))
        for _, future in test.groupby(test.groupby("series").cumcount() // self.horizon):
            yield past, future
            past = pd.concat([past, future]).sort_values("series", kind="stable")

    def score(self, forecast: Forecast, names: list[str] | None = None) -> dict[str, float]:
        """MASE, by each series' mean seasonal change in training; and the intervals' coverage."""
        train = self.read("train")
        changes = train.groupby("series")["value"].diff(self.season).abs()
        units, errors, held = changes.groupby(train["series"]).mean(), [], []
        for past, future in self.origins(names):
            made = forecast(past, future.assign(value=np.nan)).sort_values("series", kind="stable")
            future = future.sort_values("series", kind="stable")
            assert made["series"].tolist() == future["series"].tolist()
            truth = future["value"].to_numpy()
            errors.append(np.abs(made["forecast"] - truth) / units[future["series"]].to_numpy())
            held.append((made["lower"] <= truth) & (truth <= made["upper"]))
        return {"mase": float(np.mean(errors)), "coverage": float(np.mean(held))}


PANELS = [
    Panel("m3_monthly", 18, 12), Panel("m3_yearly", 6, 1), Panel("tourism_quarterly", 8, 4),
    Panel("m4_hourly", 48, 24), Panel("bike", 24, 24), Panel("epf", 24, 24),
]  # fmt: skip


def single_series() -> list[str]:
    """Sixty of M3's monthly series, evenly spaced through the set."""
    names = PANELS[0].read("test")["series"].unique()
    return names[np.linspace(0, len(names) - 1, 60).astype(int)].tolist()
