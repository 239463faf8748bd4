"""Training a forecaster."""

import numpy as np
import torch

from seqlab.data.sources import Inputs, ReadContext
from seqlab.plan import Plan
from seqlab.tasks.base import Task, Verdict
from seqlab.tasks.forecast import blend, recipe
from seqlab.tasks.forecast.baseline import LINEAR
from seqlab.tasks.forecast.blend import BLEND, Evidence
from seqlab.tasks.forecast.data import read_all
from seqlab.tasks.forecast.intervals import LEVEL
from seqlab.tasks.forecast.model import Choices, Forecaster, Meta
from seqlab.tasks.forecast.network import MLP
from seqlab.tasks.forecast.objective import QuantileObjective
from seqlab.tasks.forecast.options import ForecastOptions
from seqlab.tasks.forecast.outlook import Outlook, lacking_inputs, left_out
from seqlab.tasks.forecast.panel import Panel
from seqlab.tasks.forecast.prepare import CutSeries, prepare
from seqlab.tasks.forecast.smoothing import SMOOTHERS, Smoothed
from seqlab.tasks.forecast.unseen import SeriesSplit
from seqlab.tasks.forecast.verdict import shares
from seqlab.tasks.inherit import take_weights
from seqlab.tasks.model import Evaluation
from seqlab.tasks.setup import Setup
from seqlab.training.history import History


class Forecast(Task[ForecastOptions, Panel, CutSeries, QuantileObjective]):
    options, model, objective = ForecastOptions, Forecaster, QuantileObjective
    contenders = (recipe.BEST, LINEAR, MLP, "rnn", "gru", "lstm", "tcn", "transformer", "hybrid")
    own_models = (recipe.BEST, LINEAR, MLP)

    def fixed_by(self, base: Forecaster) -> dict[str, object]:
        return {"context": base.plan.shape.context, "horizon": base.meta.horizon}

    def read(
        self, inputs: Inputs, setup: Setup[ForecastOptions], ctx: ReadContext, meta: Meta | None
    ) -> Panel:
        return read_all(inputs, setup.options, ctx)

    def prepare(self, data: Panel, setup: Setup[ForecastOptions]) -> CutSeries:
        return prepare(data, setup)

    def plan(self, prepared: CutSeries, setup: Setup[ForecastOptions]) -> tuple[Plan, Meta]:
        panel, windows, layout = prepared.data, prepared.train.size, prepared.layout
        plan = recipe.plan(setup, layout, prepared.series.context, windows)
        used = [] if plan.shape.model == LINEAR else ["dropout"]
        used += ["width", "layers"] if plan.shape.model == MLP else []
        return setup.override(plan, lambda plan: max(1, windows // plan.batch), used), Meta(
            columns=panel.columns, calendar=panel.calendar, conventions=panel.conventions,
            names=panel.names, horizon=layout.horizon, season=layout.season,
            long_season=layout.long_season, cycles=tuple(layout.cycles),
            known=tuple(panel.known_names), days=tuple(prepared.days),
        )  # fmt: skip

    def inherit(self, model: Forecaster, base: Forecaster) -> None:
        """Weights for other inputs, or another calendar, would mislead, so they start at zero."""
        ours, theirs, weights = model.meta, base.meta, base.module.state_dict()
        if theirs.point_widths:
            weights = {f"body.{n}": w for n, w in weights.items() if n.startswith("backbone.")}
        unlike = ["head.embed_dates"] if ours.cycles != theirs.cycles else []
        if (ours.known, ours.days) != (theirs.known, theirs.days):
            unlike += ["head.embed_known", "known_"]
        new = model.module.state_dict()
        silent = {n: torch.zeros_like(w) for n, w in new.items() if n.startswith(tuple(unlike))}
        take_weights(model.module, new | weights | silent)

    def finalize(self, objective: QuantileObjective) -> None:
        """Blend and calibrate on the validation rows, to be scored; then on the test rows too, to
        forecast."""
        model, cut, series = objective.model, objective.prepared, objective.series
        model.scored_weights = objective.scored_weights
        predictors, horizon = model.predictors(is_final=False), series.horizon
        is_sparse = series.is_intermittent(cut.bounds[0])
        is_alone = not recipe.blends(model.settings)

        def evidence(part: Smoothed) -> Evidence:
            origins = part.origins
            made = predictors(series, origins, part.made)
            future = series.future(origins).cpu().numpy()
            return Evidence(
                made, origins, future, is_sparse[origins.series], bool(cut.layout.inputs)
            )

        val, test, name = evidence(cut.val), evidence(cut.test), predictors.network_name
        scored = final = blend.fit(val, name, cut.train.seasoned, is_alone)
        if not model.options.split:
            final = blend.fit(val.joined(test), name, cut.everything.seasoned, is_alone)
            length = float(np.median(cut.data.ends - cut.data.starts))
            final = final.after_refit(length) if objective.scored_weights else final
        blind = None
        if cut.blind_test:
            blind = predictors(series, test.origins, cut.blind_test.made, blind=True)
        objective.test = SeriesSplit(
            series, test.origins, [(test.origins, test.made, blind)], scored
        )

        outlook, lacking = None, lacking_inputs(cut.data, horizon)
        if not lacking:
            made = model.predictors(is_final=True)(series, cut.newest.origins, cut.newest.made)
            outlook = Outlook.of(series, cut.newest.origins, made, final)
        model.keep(
            Choices(scored, final, *cut.smoothed, lacking or left_out(cut.data, horizon)), outlook
        )

    def verdict(self, objective: QuantileObjective, found: Evaluation, history: History) -> Verdict:
        model = objective.model
        final, count = model.choices.final, len(model.meta.names)
        lines = [model.details(found.scores)]
        if final.name == BLEND:
            lines.append(f"* The forecast is a weighted average: {shares(final.weights)}.")
            if model.choices.smoothed < count and final.weights.keys() & SMOOTHERS:
                smoothed = model.choices.smoothed
                lines.append(f"ETS and Theta had time for {smoothed:,} of its {count:,} series.")
        else:
            lines.append(f"* The forecast comes from: {final.name}, as --model asks.")
        if model.scored_weights:
            lines.append("After these scores, it has learned from the held-out rows too.")
        if not (outlook := model.saved_outlook):
            return Verdict(lines)
        rows = outlook.take([*range(len(outlook.names))][:5]).frame(LEVEL).head(5)
        return Verdict(lines, rows.to_string(index=False, float_format="{:.5g}".format))

    def next_command(self, model: Forecaster, run: str) -> str:
        """Without the future values of its known inputs, a run has no forecast of its own."""
        lacks = model.meta.known and not model.saved_outlook
        return f"seqlab forecast {run}{' FILE' if lacks else ''} --plot forecast.png"


TASK = Forecast()
