"""Rolling forecasts of many short series, from statsmodels' data sets and seqlab's."""

import tempfile
from collections.abc import Iterator

import numpy as np
import pandas as pd
from statsmodels import datasets

import seqlab
from seqlab.data.datasets import locate


def named(name: str) -> pd.DataFrame:
    return pd.read_csv(locate([name])[0], index_col=0, parse_dates=True)


def cases() -> Iterator[tuple[pd.Series, int, int]]:
    """A series, the rows to learn from, and the horizon. None reaches a benchmark's test rows."""
    temperatures = datasets.elnino.load_pandas().data.iloc[:, 1:].to_numpy().ravel()
    months = pd.date_range("1950", periods=len(temperatures), freq="MS")
    economy = datasets.macrodata.load_pandas().data
    economy.index = pd.date_range("1959", periods=len(economy), freq="QS")
    carbon = datasets.co2.load_pandas().data["co2"].resample("MS").mean().interpolate()
    power = named("etth1")[:11_000]
    cuts = [
        (named("airline").iloc[:, 0], [(72, 12), (84, 24), (96, 24), (108, 12)]),
        (named("weather").iloc[:, 0].resample("MS").mean(), [(60, 12), (84, 24)]),
        (carbon, [(96, 24), (144, 24), (240, 12), (400, 24)]),
        (pd.Series(temperatures, months), [(120, 12), (200, 24), (400, 12)]),
        (datasets.sunspots.load_pandas().data["SUNACTIVITY"], [(150, 11), (250, 11)]),
    ]
    for name in ("realgdp", "realcons", "cpi", "m1", "unemp", "realinv"):
        cuts.append((economy[name], [(80, 8), (150, 8)]))
    for name in ("HUFL", "LUFL", "OT"):
        cuts += [
            (power[name], [(200, 24), (500, 24)]),
            (power[name].resample("D").mean(), [(200, 14)]),
        ]
    return ((series.rename("y"), *cut) for series, places in cuts for cut in places)


def main() -> None:
    ratios, coverages = [], []
    for series, rows, horizon in cases():
        with tempfile.TemporaryDirectory() as out:
            options = {"task": "forecast", "horizon": horizon, "steps": 200, "quiet": True}
            ahead = seqlab.train(series.iloc[:rows], out=out, **options).forecast()
        truth = series.iloc[rows : rows + horizon].to_numpy()
        naive = np.abs(series.iloc[rows - 1] - truth).mean()
        ratios.append(np.abs(ahead["forecast"] - truth).mean() / naive)
        coverages.append(((ahead["lower"] <= truth) & (truth <= ahead["upper"])).mean())
    typical = np.exp(np.log(ratios).mean())
    print(f"{len(ratios)} forecasts: MAE {typical:.3f} of the last value's (geometric mean)")
    print(f"80% intervals held {np.mean(coverages):.0%}")


if __name__ == "__main__":
    main()
