"""Forecasts from the periods of a table that a model has not learned from."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from seqlab.errors import SeqlabError
from seqlab.tasks.forecast.blend import Blend
from seqlab.tasks.forecast.metrics import Batch
from seqlab.tasks.forecast.panel import Panel
from seqlab.tasks.forecast.smoothing import MIN_VALUES, turns
from seqlab.tasks.forecast.windows import Origins, Series

if TYPE_CHECKING:
    from seqlab.tasks.forecast.model import Forecaster

VALUES_AT_ONCE = 2_000_000
CALIBRATED_SERIES, CALIBRATED_HORIZONS, CALIBRATED_WINDOWS = 30, 50, 500  # the most


class SeriesSplit(NamedTuple):
    series: Series
    origins: Origins
    batches: Iterable[Batch]
    blend: Blend


class Unseen:
    """The final model is used if the panel has periods that are new to it; otherwise the scored
    one is."""

    def __init__(self, model: "Forecaster", panel: Panel) -> None:
        self.model, self.panel = model, panel
        self.starts, self.ends, self.is_final = self._spans()
        self.blend = model.choices.final if self.is_final else model.choices.scored

    def _spans(self) -> tuple[np.ndarray, np.ndarray, bool]:
        model, panel = self.model, self.panel
        if panel.fingerprint == model.manifest.fingerprint:
            _, starts, ends = model.tables["bounds"].numpy()
            return starts, ends, False
        places, lengths, is_final = model.places(panel), panel.ends - panel.starts, True
        starts = panel.starts + np.minimum(model.plan.shape.context, lengths // 2)
        if model.meta.columns["date"]:
            fitted_until = model.tables["fitted_until"].numpy()[:, places]
            scored, final = np.searchsorted(panel.ticks, fitted_until, "right")
            is_final = bool(model.results and (final < panel.ends)[places >= 0].any())
            starts = np.maximum(starts, final if is_final else scored)
        return np.where(places < 0, panel.ends, starts), panel.ends, is_final

    def split(self) -> SeriesSplit:
        """Every window."""
        model, series = self.model, self.model.series(self.panel)
        origins = series.origins(self.starts, self.ends, MIN_VALUES)
        if not origins.size:
            raise SeqlabError(
                "There is nothing to score: that needs the run's series, after the rows "
                "it was fitted on."
            )
        count = max(model.choices.backtested, model.choices.smoothed if self.is_final else 0)
        smoothed = model.smoothed_series(self.panel, count)

        def batches() -> Iterator[Batch]:
            for part in origins.chunks(max(1, VALUES_AT_ONCE // series.horizon)):
                blind = None
                if model.meta.known or model.meta.days:
                    blind = model.predict(series, part, smoothed, self.is_final, blind=True)
                yield part, model.predict(series, part, smoothed, self.is_final), blind

        return SeriesSplit(series, origins, batches(), self.blend)

    def recalibrated(self) -> Blend:
        """The final blend. Its intervals follow the errors that it would have made since."""
        model, final, horizon = self.model, self.model.choices.final, self.model.meta.horizon
        rows = turns(len(self.panel.names))
        rows = np.sort(rows[(self.starts < self.ends)[rows]][:CALIBRATED_SERIES])
        if not (len(rows) and self.is_final and model.results and model.meta.columns["date"]):
            return final
        series, ends = model.series(self.panel.take(rows)), self.ends[rows]
        starts = np.maximum(self.starts[rows], ends - CALIBRATED_HORIZONS * horizon)
        origins = series.origins(starts, ends, MIN_VALUES).spread(CALIBRATED_WINDOWS)
        if not origins.size:
            return final
        made = model.predict(series, origins, self._smoothed(rows), is_final=True)
        return final.recalibrated(made, origins, series.future(origins).cpu().numpy())

    def _smoothed(self, rows: np.ndarray) -> np.ndarray:
        """The places in `rows` of the series whose forecast has ETS and Theta."""
        smoothed = self.model.smoothed_series(self.panel, self.model.choices.smoothed)
        return np.flatnonzero(np.isin(rows, smoothed))

    def replay(self, rows: np.ndarray, periods: int) -> np.ndarray:
        """(rows, all periods): forecasts laid end to end over these series' last `periods`, each
        made with only the values before it. They are NaN where the model was fitted."""
        model, panel, horizon = self.model, self.panel, self.model.meta.horizon
        series, starts = (
            model.series(panel.take(rows)),
            np.maximum(self.starts, panel.ends - periods)[rows],
        )
        origins = series.origins(starts, self.ends[rows] + horizon - 1, MIN_VALUES, only_whole=True)
        origins = origins.take((origins.times - starts[origins.series]) % horizon == 0)
        replayed = np.full((len(rows), len(panel) + horizon), np.nan)
        if origins.size:
            made = model.predict(series, origins, self._smoothed(rows), self.is_final)
            scales = series.scales.take(origins.series)
            ahead = origins.times[:, None] + np.arange(horizon)
            replayed[origins.series[:, None], ahead] = scales.back(
                self.blend.middle(made), series.floors(origins)
            )
        return replayed[:, : len(panel)]
