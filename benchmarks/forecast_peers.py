"""statsforecast and Chronos-2 on the panels. `forecast_panels.py` runs it in their environment.

python forecast_peers.py METHOD PANEL [single]
"""

import json
import sys
import time

import pandas as pd
from panels import PANELS, Forecast, Panel, single_series

MAX_HISTORY = 1000  # values; ETS on a year of hours takes minutes for each origin


def statistical(method: str, panel: Panel) -> Forecast:
    from statsforecast import StatsForecast, models

    def forecast(past: pd.DataFrame, future: pd.DataFrame) -> pd.DataFrame:
        past = past.groupby("series").tail(MAX_HISTORY)
        steps = past.groupby("series").cumcount()
        table = pd.DataFrame({"unique_id": past["series"], "ds": steps, "y": past["value"]})
        model = getattr(models, method)(season_length=panel.season)
        jobs = -1 if past["series"].nunique() > 10 else 1
        made = StatsForecast([model], freq=1, n_jobs=jobs).forecast(
            panel.horizon, table, level=[80]
        )
        columns = ["unique_id", method, f"{method}-lo-80", f"{method}-hi-80"]
        return made[columns].set_axis(["series", "forecast", "lower", "upper"], axis=1)

    return forecast


def chronos(panel: Panel) -> Forecast:
    from chronos import Chronos2Pipeline

    pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")

    def forecast(past: pd.DataFrame, future: pd.DataFrame) -> pd.DataFrame:
        ahead, inputs = dict(iter(future.groupby("series"))), []
        for name, rows in past.groupby("series"):
            inputs.append({"target": rows["value"].to_numpy(float)})
            if known := panel.known:
                inputs[-1]["past_covariates"] = {k: rows[k].to_numpy(float) for k in known}
                inputs[-1]["future_covariates"] = {k: ahead[name][k].to_numpy(float) for k in known}
        quantiles, _ = pipeline.predict_quantiles(inputs, panel.horizon, [0.1, 0.5, 0.9])
        columns = ["lower", "forecast", "upper"]
        return pd.concat(
            pd.DataFrame(made[0].numpy(), columns=columns).assign(series=name)
            for name, made in zip(ahead, quantiles, strict=True)
        )

    return forecast


if __name__ == "__main__":
    started, (method, name, *single) = time.perf_counter(), sys.argv[1:]
    [panel] = [panel for panel in PANELS if panel.name == name]
    forecast = chronos(panel) if method == "Chronos-2" else statistical(method, panel)
    scores = panel.score(forecast, single_series() if single else None)
    print(json.dumps(scores | {"command_s": time.perf_counter() - started}))
