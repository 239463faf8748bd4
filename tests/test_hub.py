"""Naming and downloading a published model: from a hub on this computer, and from the real one."""

import hashlib
import json
import shutil
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import huggingface_hub
import pytest
from conftest import prose
from huggingface_hub import constants
from published import causal_folder, encoder_folder

import seqlab
from seqlab import SeqlabError
from seqlab.pretrained.names import EXAMPLES, published_name

COMMIT = "c0ffee" * 6 + "1234"


class Hub(BaseHTTPRequestHandler):
    """Serves each folder OWNER/MODEL under the server's `root`."""

    def do_GET(self):
        self.server.asked.append((self.command, self.path))
        parts = self.path.partition("?")[0].removeprefix("/api/models").split("/")
        folder = self.server.root / parts[1] / parts[2]
        if not folder.is_dir():
            return self.answer(401, b"", {"X-Error-Code": "RepoNotFound"})
        if self.path.startswith("/api"):
            files = [{"rfilename": f.name, "size": f.stat().st_size} for f in folder.iterdir()]
            info = {"id": f"{parts[1]}/{parts[2]}", "sha": COMMIT, "siblings": files}
            return self.answer(200, json.dumps(info).encode(), {})
        if parts[2] == "gated":
            return self.answer(401, b"", {"X-Error-Code": "GatedRepo"})
        content = (folder / parts[-1]).read_bytes()
        time.sleep(self.server.delay * (parts[-1] == "model.safetensors"))
        etag = hashlib.sha256(content).hexdigest()
        return self.answer(200, content, {"X-Repo-Commit": COMMIT, "ETag": etag})

    do_HEAD = do_GET

    def answer(self, status, content, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content * (self.command == "GET"))

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.root, server.asked, server.delay = tmp_path / ".hub", [], 0
    causal_folder(server.root / "maker/tiny")
    (server.root / "maker/tiny/pytorch_model.bin").write_bytes(b"a pickle")
    address = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / ".hf"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    template = address + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_a_download_is_shown_stops_the_clock_and_then_works_offline(hub, book, cli):
    hub.delay, before = 0.5, time.perf_counter()
    outcome = cli("train", book, "--init", "maker/tiny", "--steps", 1, "--out", "run")
    elapsed, model = time.perf_counter() - before, seqlab.load("run")
    assert (
        "Downloading maker/tiny" in outcome.err and "revision c0ffeec0, licence mit" in outcome.err
    )
    assert model.results["seconds"] < elapsed - hub.delay
    assert model.plan.origin.revision == COMMIT
    assert not any(path.endswith(".bin") for _, path in hub.asked)

    hub.shutdown()
    hub.server_close()
    assert len(seqlab.load("run").generate(length=5)) == 5
    assert "from the cache" in cli("train", book, "--init", "maker/tiny", "--steps", 1).err
    shutil.rmtree(".hf")
    assert f"hf download maker/tiny --revision {COMMIT}" in cli("generate", "run").err
    assert "Check the name and the network" in cli("train", book, "--init", "maker/tiny").err


def test_each_refusal_comes_before_any_weights(hub, book, cli):
    encoder_folder(hub.root / "maker/bert")
    for name in ("gated", "pickled", "huge"):
        shutil.copytree(hub.root / "maker/tiny", hub.root / "maker" / name)
    (hub.root / "maker/pickled/model.safetensors").unlink()
    config = hub.root / "maker/huge/config.json"
    config.write_text(json.dumps(json.loads(config.read_bytes()) | {"vocab_size": 10**11}))
    messages = {
        "tinny": "neither a folder here nor a model", "gated": "is gated", "pickled": "a pickle",
        "bert": "is a text encoder", "huge": "Choose a smaller model",
    }  # fmt: skip
    for name, message in messages.items():
        outcome = cli("train", book, "--init", f"maker/{name}")
        assert outcome.code == 1 and message in outcome.err
    assert not any("safetensors" in path for _, path in hub.asked)


def test_a_mistyped_folder_is_not_looked_for_on_the_hub(write):
    write("work/book/run.json", "{}")
    for typed in ("work/bok", "wrok/book", "./work/boook"):
        with pytest.raises(SeqlabError, match=r"Did you mean work.book\?"):
            published_name(typed)
    for typed in ("runs/book", "work/other", "./maker/tiny", Path("maker/tiny"), "gpt2", "a/b/c"):
        with pytest.raises(SeqlabError, match="does not exist"):
            published_name(typed)
    assert published_name("work/book") is None
    assert [*map(published_name, ["maker/tiny", "work/x@main"])] == ["maker/tiny", "work/x@main"]


def real(kind):
    try:
        huggingface_hub.model_info(EXAMPLES[kind], timeout=5)
    except Exception:
        pytest.skip("the Hugging Face hub does not answer")
    return EXAMPLES[kind]


def test_the_real_language_model(write, monkeypatch):
    monkeypatch.setattr("seqlab.tasks.generate.published.SAMPLING_SHARE", 0)  # a short verdict
    data = write("book.txt", prose(60))
    model = seqlab.train(data, init=real("causal"), steps=6, context=48, batch=2, quiet=True)
    scores = model.evaluate()
    assert scores["nats_per_char"] < scores["untouched"]["nats_per_char"] < 1.2
    assert "Paris" in model.generate(
        "The capital of England is London. The capital of France is", length=12, temperature=0
    )
    assert model.plan.origin.license == "apache-2.0"


@pytest.mark.parametrize(
    ("kind", "animals", "foods", "unseen"),
    [
        ("encoder", "cat dog horse wolf tiger", "bread soup rice cake pasta", ["a fox", "a pie"]),
        ("multilingual", "小猫 大狗 骏马 野狼 老虎", "面包 米饭 蛋糕 饺子 面条", ["狐狸", "披萨"]),
    ],
)
def test_a_real_encoder_knows_words_that_it_was_not_shown(kind, animals, foods, unseen):
    rows = {"text": animals.split() + foods.split(), "label": ["x"] * 5 + ["y"] * 5}
    model = seqlab.train(rows, task="classify", init=real(kind), quiet=True)
    assert [answer.label for answer in model.classify(unseen)] == ["x", "y"]
