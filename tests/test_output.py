"""What the command writes: to files, pipes and terminals, on any system."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from conftest import TINY, as_csv, assert_same_weights, chinese, command, posix_only, reviews, sales
from hypothesis import given
from hypothesis import strategies as st

import seqlab
from seqlab import SeqlabError, console, files

ESCAPES = "\x1b]0;title\x07\x9b2J"


def test_training_finishes_when_its_reader_leaves(book):
    line = [sys.executable, "-m", "seqlab", "train", book, "--steps", "5", "--out", "run"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        process.stdout.readline()
        process.stdout.close()
    assert process.returncode == 0 and seqlab.load("run").results


@posix_only
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_a_signal_leaves_no_part_of_an_output(judge, name):
    process = command("classify", judge.path, "--out", "out/o.csv", stdin=subprocess.PIPE)
    process.stdin.write(b"a lovely day\n" * 6000)
    process.stdin.flush()
    while not any(file.stat().st_size for file in Path().glob("out/*/o.csv")):
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(getattr(signal, name))
    process.wait(), process.communicate()
    assert process.returncode == (130 if name == "SIGTERM" else -9)
    assert not Path("out/o.csv").exists() and (name == "SIGKILL" or not any(Path("out").iterdir()))


def test_a_terminal_is_shown_escape_codes_and_a_pipe_gets_them(cli, write, monkeypatch):
    options = {"steps": 30, **TINY}
    labelled = write("a.csv", as_csv(reviews(60, cues={f"x{ESCAPES}y": "lovely", "z": "awful"})))
    pairs = write("b.tsv", "".join(f"{i}\tx\x1b\x1by\n" for i in range(60)))
    series = sales(60).rename(columns={"sales": f"x{ESCAPES}y"})
    lines = [
        ("classify", seqlab.train(labelled, task="classify", **options).path, labelled),
        ("eval", "runs/a", "--json"),
        ("translate", seqlab.train(pairs, task="translate", **options).path),
        ("forecast", seqlab.train(series, task="forecast", **options).path),
    ]
    for line in lines:
        assert {"\x1b", "\x9b"} & set(cli(*line, stdin="7").out)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    for line in lines:
        shown = cli(*line, stdin="7").out
        assert "\\x" in shown and not {"\x1b", "\x9b", "\x07"} & set(shown)


def test_a_file_that_is_held_for_a_moment_is_tried_again(book, monkeypatch):
    whole, refused = seqlab.train(book, steps=4, out="run", **TINY), set()

    def held_once(name):
        real = getattr(Path, name)

        def action(path, *arguments, **options):
            if Path("run").absolute() in path.parents and (name, path.name) not in refused:
                refused.add((name, path.name))
                raise PermissionError(13, "The file is in use by another process")
            return real(path, *arguments, **options)

        monkeypatch.setattr(Path, name, action)

    for name in ("replace", "unlink", "read_bytes"):
        held_once(name)
    assert_same_weights(seqlab.train(book, steps=4, out="run", overwrite=True, **TINY), whole)
    assert {("replace", "model.safetensors"), ("unlink", "results.json")} <= refused


def test_a_file_that_stays_held_gets_a_message(writer, monkeypatch):
    def held(*_):
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr(files, "RETRY_DELAYS", (0, 0))
    monkeypatch.setattr(Path, "replace", held)
    with pytest.raises(SeqlabError, match=r"Cannot write page\.html: Access is denied"):
        seqlab.report(writer, "page.html")
    assert not any(Path().iterdir())


@pytest.mark.parametrize(
    ("path", "typed"),
    [
        (r"runs\book", r'"runs\book"'),
        (r"C:\My runs\it's & more", '"C:\\My runs\\it\'s & more"'),
        (r"\\server\runs", r'"\\server\runs"'),
        (r"runs\$(calc)", "RUN"),
        (r"runs\%PATH%", "RUN"),
    ],
)
def test_hints_can_be_typed_on_windows(monkeypatch, path, typed):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        assert console.quoted(path) == typed


@posix_only
@given(st.lists(st.text("a \\$`\"'!%;&*~\n", min_size=1), min_size=1, max_size=5))
def test_a_shell_reads_a_hint_as_the_path(paths):
    line = "printf '%s\\0' " + " ".join(map(console.quoted, paths))
    assert subprocess.check_output(["sh", "-c", line], text=True).split("\0")[:-1] == paths


def test_no_file_is_read_or_written_in_the_systems_own_encoding(write):
    """Which on Chinese Windows is cp936. Python warns wherever a call leaves it to the system."""
    data = write("春天.txt", chinese())
    script = (
        "import sys, seqlab; from seqlab.tasks.generate import data;"
        "import seqlab.training.cost as c;"
        "data.MAX_IN_MEMORY = 1000; c.COST.tokenized_bytes = 1000;"
        "import seqlab.data.text as text; text.BLOCK = 64;"
        "m = seqlab.train(sys.argv[1], time=1, layers=2, lines=False, quiet=True);"
        "seqlab.report(m); seqlab.export(m, 'hf', 'hf')"
    )
    line = [sys.executable, "-X", "warn_default_encoding", "-c", script, data]
    said = subprocess.run(line, capture_output=True, check=True).stderr.decode(errors="replace")
    ours = str(Path(seqlab.__file__).parent)
    assert not [line for line in said.splitlines() if line.startswith(ours)]
