"""One function for each command. Each imports the library itself, so that --help is instant."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

from seqlab import __version__, console
from seqlab.cli.flags import flags_of
from seqlab.cli.output import destination, print_json, show, write_csv
from seqlab.config import Sampling, Search, Settings, SharedSettings
from seqlab.data.sources import Inputs, Name
from seqlab.files import refuse_existing, user_path
from seqlab.training.budget import Clock

CLOCK = Clock()  # --time covers the whole command, so it starts before PyTorch is imported

app = App(
    name="seqlab",
    version=__version__,
    help="Train small sequence models from scratch on your own file.",
    default_parameter=Parameter(negative=(), consume_multiple=True),
    result_action="return_none",
    suppress_keyboard_interrupt=False,
)
Flattened = Parameter(name="*")
TrainFlags, CompareFlags = flags_of(Settings), flags_of(SharedSettings)
Val = Annotated[
    tuple[str, ...],
    Parameter(help="Held-out data, given as DATA is. Default: a part of DATA.", show_default=False),
]
Device = Annotated[str | None, Parameter(help="cpu, cuda, cuda:N or mps.")]
Encoding = Annotated[str | None, Parameter(help="The encoding of the input. Default: UTF-8.")]
CsvFile = Annotated[
    Path | None, Parameter(help="Write a new CSV file, which Excel opens properly.")
]


@app.command(sort_key=0)
def train(*data: str, val: Val = (), flags: Annotated[TrainFlags | None, Flattened] = None) -> None:  # type: ignore[valid-type]
    """Train a model, and print the folder that it is saved in.

    Parameters
    ----------
    data
        Files, folders or a named data set. Default: the Python language reference.
    """
    from seqlab.tasks import pipeline
    from seqlab.training.distributed import Distributed

    run = pipeline.train(Inputs(data, val), vars(flags or TrainFlags()), CLOCK)
    if Distributed.find().is_main:
        show(run.path)


@app.command(sort_key=1)
def generate(
    run: Path,
    /,
    *,
    prompt: Annotated[str, Parameter(allow_leading_hyphen=True)] = "",
    sampling: Annotated[Sampling | None, Flattened] = None,
    json: bool = False,
    device: str = "cpu",
) -> None:
    """Write new text.

    Parameters
    ----------
    prompt
        The text to continue.
    json
        Print the samples as a JSON list.
    device
        A CPU is the fastest for small models, one token at a time.
    """
    from seqlab.api import load

    model, options = load(run, device, task="generate"), asdict(sampling or Sampling())
    if json:
        print_json(model.samples(prompt, **options))
        return
    for piece in model.stream(prompt, **options):
        show(piece, end="")
    show()


@app.command(sort_key=2)
def classify(
    run: Path,
    file: Path | None = None,
    /,
    *,
    top: int = 1,
    threshold: float | None = None,
    text: tuple[str, ...] = (),
    out: CsvFile = None,
    encoding: Encoding = None,
    device: Device = None,
) -> None:
    """Label each line or row, as CSV.

    Parameters
    ----------
    file
        One text a line, or a table. Default: standard input.
    top
        How many labels to give, likeliest first.
    threshold
        Leave a label blank if its probability is below this.
    text
        A table's columns of text. Default: as in training.
    """
    from seqlab.api import load

    write_csv(
        load(run, device, task="classify").classify_file(
            file and user_path(file), top, text, encoding, threshold
        ),
        out,
    )


@app.command(sort_key=3)
def translate(
    run: Path,
    file: Path | None = None,
    /,
    *,
    search: Annotated[Search | None, Flattened] = None,
    out: Path | None = None,
    encoding: Encoding = None,
    device: Device = None,
) -> None:
    """Translate each line. With --n-best, each line out is a JSON list.

    Parameters
    ----------
    file
        One text a line. Default: standard input.
    out
        Write a new file instead of printing.
    """
    from seqlab.api import load

    search = search or Search()
    translations = load(run, device, task="translate").translate_file(
        file and user_path(file), search, encoding
    )
    with destination(out) as written:
        for ranked in translations:
            if search.n_best:
                print_json([candidate._asdict() for candidate in ranked], written)
            else:
                written.write(ranked[0].text + "\n")


@app.command(sort_key=4)
def forecast(
    run: Path,
    file: Path | None = None,
    /,
    *,
    level: float = 80,
    plot: Path | None = None,
    out: CsvFile = None,
    encoding: Encoding = None,
    device: Device = None,
) -> None:
    """Forecast from the newest row, as CSV.

    Parameters
    ----------
    file
        Newer data to continue. Default: the training data.
    level
        The percentage of outcomes that the interval should hold.
    plot
        Also draw the forecast in this new PNG file.
    """
    from seqlab.api import load

    refuse_existing(out and user_path(out))
    model = load(run, device, task="forecast")
    write_csv(model.rows(model.forecast(file, level=level, plot=plot, encoding=encoding)), out)


@app.command(name="eval", sort_key=5)
def evaluate(
    run: Path,
    /,
    *data: str,
    window: int | None = None,
    encoding: Encoding = None,
    device: Device = None,
    json: bool = False,
) -> None:
    """Score a model beside its baseline.

    Parameters
    ----------
    data
        What to score. Default: the run's held-out part.
    window
        generate: score consecutive windows that average at most this many characters.
    json
        Print one JSON object.
    """
    from seqlab.api import load

    model = load(run, device)
    scores = model.evaluate([*map(Name, data)], window=window, encoding=encoding)
    if json:
        print_json(scores)
        return
    baseline = scores["baseline"]
    others = [name for name in ("untouched", "baseline") if name in scores]
    rows = [["", "model", *others]]
    for key in model.figures(scores):
        rows.append([key, _number(scores[key]), *(_number(scores[o].get(key)) for o in others)])
    show(f"{console.table(rows)}\nThe baseline is: {baseline['name']}.")
    if details := model.details(scores):
        show(f"\n{details}")


@app.command(sort_key=6)
def compare(
    *data: str,
    models: str | None = None,
    init: tuple[str, ...] = (),
    val: Val = (),
    flags: Annotated[CompareFlags | None, Flattened] = None,  # type: ignore[valid-type]
    json: bool = False,
) -> None:
    """Race models on one split, with the same budget for each.

    Parameters
    ----------
    data
        As for train.
    models
        Names with commas between them. Default: the main ones for the task.
    init
        Runs or published models to start from, each of which joins the race.
    json
        Print a JSON list of each model's scores.
    """
    from seqlab.api import compare

    names, held_out = [*map(Name, data)], [*map(Name, val)]
    options = vars(flags or CompareFlags())
    comparison = compare(names, models=models, val=held_out, init=init, **options)
    if json:
        print_json(comparison)
    else:
        show(comparison)


@app.command(sort_key=7)
def report(
    *runs: Path, out: Path | None = None, data: tuple[Path, ...] = (), device: Device = "cpu"
) -> None:
    """Write one HTML page that looks inside a model, and print its name.

    Parameters
    ----------
    runs
        A run; or several, or a compare folder, to show side by side.
    out
        A new file. Default: named after the run, in this folder.
    data
        The training data, if it has moved.
    """
    from seqlab.web.report import report

    show(report(runs, out, device, data=data or None))


@app.command(sort_key=8)
def serve(run: Path, /, *, port: int | None = None, device: Device = "cpu") -> None:
    """Start a playground and a JSON API, for this computer only, and print the address.

    Parameters
    ----------
    port
        0 takes any free one. Default: 8000, or any free one if that is in use.
    """
    from seqlab.web.server import serve

    serve(run, port, device)


@app.command(sort_key=9)
def export(run: Path, /, *, format: Literal["hf", "gguf", "onnx"], out: Path) -> None:
    """Write a model for another program to run.

    Parameters
    ----------
    format
        hf for transformers, gguf for llama.cpp, or onnx for onnxruntime.
    out
        A new folder for hf, and otherwise a new file.
    """
    from seqlab.exports import export

    show(export(run, format, out))


@app.command(sort_key=10)
def models() -> None:
    """List the models that --model takes."""
    from seqlab.models import BACKBONES

    for name, backbone in BACKBONES.items():
        show(f"{name:12} {backbone.__doc__}")


def _number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,}" if isinstance(value, int) else f"{value:,.4f}"
