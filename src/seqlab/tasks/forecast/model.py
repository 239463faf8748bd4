"""A trained forecaster."""

import copy
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from seqlab import console
from seqlab.data.sources import Data, ReadContext, Source, as_sources
from seqlab.errors import SeqlabError, as_later_file
from seqlab.files import refuse_existing, user_path
from seqlab.run.folder import OUTLOOK
from seqlab.run.manifest import from_json, to_json
from seqlab.tasks.forecast import blend, metrics, verdict
from seqlab.tasks.forecast.baseline import LAST, LINEAR, NAIVE
from seqlab.tasks.forecast.blend import Blend
from seqlab.tasks.forecast.calendar import Calendar
from seqlab.tasks.forecast.data import read_later
from seqlab.tasks.forecast.days import day_inputs
from seqlab.tasks.forecast.features import Layout
from seqlab.tasks.forecast.graph import graph
from seqlab.tasks.forecast.ids import folded_name
from seqlab.tasks.forecast.intervals import LEVEL
from seqlab.tasks.forecast.legacy import PointForecaster, Widths
from seqlab.tasks.forecast.network import MLP, QuantileForecaster
from seqlab.tasks.forecast.outlook import Outlook, lacking_inputs, left_out
from seqlab.tasks.forecast.panel import Conventions, Panel
from seqlab.tasks.forecast.predictors import NETWORK, Forecasts, Predictors
from seqlab.tasks.forecast.scales import Scales, input_scales
from seqlab.tasks.forecast.smoothing import Smoothed, turns
from seqlab.tasks.forecast.unseen import SeriesSplit, Unseen
from seqlab.tasks.forecast.windows import Origins, Reach, Series
from seqlab.tasks.model import Evaluation, Graph, Model, Scores

MAX_NEW_SMOOTHED = 1000  # series of a later file


@dataclass(frozen=True, kw_only=True)
class Meta:
    columns: dict[str, Any]
    calendar: Calendar
    conventions: Conventions | None = None
    names: list[str]
    horizon: int
    season: int
    long_season: int
    cycles: tuple[int, ...] = ()
    known: tuple[str, ...] = ()
    days: tuple[str, ...] = ()
    """The names of the inputs that come from the file, and of the special days."""
    point_widths: Widths | None = None
    """Only in a run whose network predicts no quantiles."""


@dataclass(frozen=True)
class Choices:
    """What was settled once the network had been trained."""

    scored: Blend
    final: Blend
    backtested: int = 0
    smoothed: int = 0
    """How many series ETS and Theta were backtested on, and how many they forecast."""
    note: str | None = None
    """Why the run has no forecast of its own, or which series that leaves out."""


class Forecaster(Model[Meta, SeriesSplit]):
    """Continues series. Wherever it takes data, a pandas DataFrame will do.

    It is two models. The scored one has not seen the held-out rows; the final one, which forecasts,
    has.
    """

    meta_type = Meta
    headline = ("mase", "mse_scaled")
    module: QuantileForecaster | PointForecaster

    def forecast(
        self,
        data: Data = None,
        *,
        level: float = LEVEL,
        plot: str | os.PathLike[str] | None = None,
        encoding: str | None = None,
    ) -> pd.DataFrame:
        """What follows the newest row of `data`, or else of the training data: the columns date,
        series, forecast, lower and upper. `level` is a percentage."""
        level = 100 * level if isinstance(level, float) and level < 1 else level
        if not (isinstance(level, int | float) and 1 <= level <= 99.5):
            raise SeqlabError(f"--level must be a percentage from 1 to 99.5, not {level!r}.")
        picture = None if plot is None else user_path(plot)
        refuse_existing(picture)
        sources, ctx = as_sources(data), ReadContext(encoding, console.say)
        panel = self.read(sources, ctx) if sources else None
        frame = self.outlook(panel, ctx).frame(level)
        if picture:
            self._plot(frame, panel or self.data, level, picture)
        return frame

    @staticmethod
    def rows(frame: pd.DataFrame) -> list[Sequence[str]]:
        """A forecast as text, under its header."""
        columns = [frame["date"].astype(str), frame["series"]]
        columns += [frame[name].map("{:.7g}".format) for name in frame.columns[2:]]
        return [list(frame.columns), *zip(*columns, strict=True)]

    def outlook(self, panel: Panel | None, ctx: ReadContext | None = None) -> Outlook:
        """From the panel's newest rows, or else from those of the training data."""
        ctx, horizon = ctx or ReadContext(), self.meta.horizon
        if panel is None and self.results:
            if not self.saved_outlook:
                raise SeqlabError(f"{self.choices.note} Give a file that has them.")
            if self.choices.note:
                ctx.note(self.choices.note)
            return self.saved_outlook
        panel = panel or self._training_data()
        if lacking := lacking_inputs(panel, horizon):
            raise SeqlabError(lacking)
        if note := left_out(panel, horizon):
            ctx.note(note)
        if len(panel) < self.meta.season + 2:
            ctx.note(f"With only {len(panel)} periods, the forecast cannot follow the season.")
        series = self.series(panel)
        origins = series.newest(np.flatnonzero(~panel.has_ended(horizon)))
        smoothed = self.smoothed_series(
            panel, self.choices.smoothed if self.choices.final.smooths else 0
        )
        made = self.predict(series, origins, smoothed, is_final=True)
        return Outlook.of(series, origins, made, Unseen(self, panel).recalibrated())

    @property
    def predictor(self) -> str:
        """What the forecast comes from. An unfinished run has no blend, and uses its network."""
        return self.choices.final.name

    def keep(self, choices: Choices, outlook: Outlook | None) -> None:
        """Add these, and the scored network, to the run."""
        arrays, notes = outlook.saved() if outlook else ({}, None)
        tensors = {f"outlook.{key}": torch.tensor(array) for key, array in arrays.items()}
        tensors |= {f"scored.{key}": weight for key, weight in self.scored_weights.items()}
        self.run.write_tensors(OUTLOOK, tensors, {"choices": to_json(choices), "outlook": notes})
        self.choices, self.saved_outlook = choices, outlook

    def _kept(self, part: str) -> tuple[dict[str, Tensor], Any]:
        tensors, notes = self.run.read_tensors(OUTLOOK) if self.results else ({}, {})
        own = {
            key.removeprefix(f"{part}."): t for key, t in tensors.items() if key.startswith(part)
        }
        return own, notes.get(part)

    @cached_property
    def choices(self) -> Choices:
        if not (saved := self._kept("choices")[1]):
            alone = blend.unfitted(self._network_name)
            return Choices(alone, alone)
        with self.run.reading(OUTLOOK):
            return from_json(saved, Choices)

    @cached_property
    def saved_outlook(self) -> Outlook | None:
        tensors, notes = self._kept("outlook")
        return notes and Outlook.restored({key: t.numpy() for key, t in tensors.items()}, notes)

    @cached_property
    def scored_weights(self) -> dict[str, Tensor]:
        """Empty if the network was not trained further."""
        return self._kept("scored")[0]

    def predictors(self, is_final: bool) -> Predictors:
        network, matrices = self.module, dict(self._matrices)
        if is_final and "refitted" in self.tables:
            matrices[LINEAR] = self.tables["refitted"]
        if not is_final and self.scored_weights:
            network = copy.deepcopy(network)
            network.load_state_dict(self.scored_weights)
        return Predictors(network, self._network_name, matrices, self.plan.shape.context)

    @cached_property
    def _matrices(self) -> dict[str, Tensor]:
        saved = {
            key.partition(".")[2]: t for key, t in self.tables.items() if key.startswith("matrix.")
        }
        return {name: saved[name] for name in (LAST, NAIVE, LINEAR, *saved) if name in saved}

    @property
    def _network_name(self) -> str:
        return NETWORK if LINEAR in self._matrices else LINEAR

    def predict(
        self,
        series: Series,
        origins: Origins,
        smoothed: np.ndarray,
        is_final: bool,
        blind: bool = False,
    ) -> Forecasts:
        """With ETS and Theta for the series in `smoothed`."""
        rows = np.intersect1d(smoothed, origins.series)
        made = Smoothed(series, origins, self.tables["seasons"].tolist(), blind).add(rows)
        return self.predictors(is_final)(series, origins, made, blind)

    def smoothed_series(self, panel: Panel, count: int) -> np.ndarray:
        """The first `count` of the training series in turn; or, if that is all, new ones too."""
        if not count:
            return np.zeros(0, int)
        if count == len(self.meta.names):
            return turns(len(panel.names))[: max(count, MAX_NEW_SMOOTHED)]
        return np.flatnonzero(np.isin(self.places(panel), turns(len(self.meta.names))[:count]))

    def build(self) -> nn.Module:
        meta = self.meta
        if meta.point_widths:
            return PointForecaster(self.plan.shape, meta.point_widths)
        inputs = len(meta.known) + len(meta.days)
        layout = Layout(meta.horizon, meta.season, meta.long_season, inputs, meta.cycles)
        return QuantileForecaster(self.plan.shape, layout)

    def split(
        self, sources: tuple[Source, ...], ctx: ReadContext, window: int | None
    ) -> SeriesSplit:
        """Every window after the rows that the model was fitted and chosen on."""
        panel = self.read(sources, ctx) if sources else self._training_data()
        return Unseen(self, panel).split()

    def score(self, split: SeriesSplit) -> Evaluation:
        backtest = metrics.backtest(*split)
        return Evaluation(metrics.scores(backtest, split.blend, split.series.panel.names))

    def sizes_used(self) -> list[str]:
        own = {LINEAR: ["context"], MLP: ["width", "layers", "context", "dropout"]}
        return own.get(self.plan.shape.model) or [
            *dict.fromkeys([*super().sizes_used(), "dropout"])
        ]

    def figures(self, scores: Scores) -> list[str]:
        """Several series may have different units, which must not be averaged."""
        in_units = ("mae", "mse") if len(self.meta.names) > 1 else ()
        return [key for key in super().figures(scores) if key not in in_units]

    def details(self, scores: Scores) -> str:
        if "measure" not in scores:  # they were saved by 0.2, as was their verdict
            return self.verdict
        return "\n".join(verdict.backtest_lines(scores, self.meta.horizon))

    def export_obstacle(self, format: str) -> str | None:
        return None if format == "onnx" else super().export_obstacle(format)

    def graph(self) -> Graph:
        return graph(self)

    def places(self, panel: Panel) -> np.ndarray:
        """Of its series among those of the training data; -1 for a new one."""
        folded = {folded_name(name): i for i, name in enumerate(self.meta.names)}
        exact = {name: i for i, name in enumerate(self.meta.names)}
        return np.array(
            [exact.get(name, folded.get(folded_name(name), -1)) for name in panel.names]
        )

    def read(self, sources: tuple[Source, ...], ctx: ReadContext) -> Panel:
        found = self.meta.columns, self.meta.calendar, self.conventions
        with as_later_file():
            return read_later(sources, self.options, ctx, *found)

    @cached_property
    def conventions(self) -> Conventions:
        """Those of the training data, which is read again if the run does not have them."""
        if self.meta.conventions:
            return self.meta.conventions
        return panel.conventions if (panel := self.data) else Conventions()

    def _training_data(self) -> Panel:
        if (panel := self.data) is None:
            raise self._data_is_gone()
        return panel

    @property
    def reach(self) -> Reach:
        lookback = max(self.module.lookback, *map(len, self._matrices.values()))
        return Reach(lookback, self.plan.shape.context, self.meta.horizon)

    def series(self, panel: Panel) -> Series:
        """On the scales of the training data; a new series is on its own."""
        places = self.places(panel)
        scales, inputs = (self.tables[key].numpy()[:, places] for key in ("scales", "input_scales"))
        if (is_new := places < 0).any():
            scales[:, is_new] = Scales.of(
                panel.values[is_new], panel.ends[is_new], self.meta.season
            )
            inputs[0, is_new] = input_scales(panel.known[is_new])[0]
            inputs[1, is_new] = np.median(self.tables["input_scales"][1].abs().numpy(), 0)
        ticks = panel.ticks_with(self.meta.horizon)
        days = day_inputs(self.options.holidays, self.meta.days, panel.calendar, ticks)
        return Series(panel, Scales(*scales), inputs, days, self.reach)

    @property
    def periods_shown(self) -> int:
        """How much history a picture of the forecast has."""
        return max(5 * self.meta.horizon, 60)

    def _plot(self, frame: pd.DataFrame, panel: Panel | None, level: float, path: Path) -> None:
        from seqlab.plots import MAX_PANELS, forecasts

        shown = frame["series"].unique()[:MAX_PANELS]
        history = {name: panel.recent(name, self.periods_shown) for name in shown} if panel else {}
        forecasts(history, frame, f"{self.predictor}, with {level:g}% intervals", path)
