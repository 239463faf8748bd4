"""The cache, and the named data sets that are downloaded into it."""

import gzip
import hashlib
import http.server
import io
import tarfile
import threading
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
from conftest import TINY, posix_only, prose

import seqlab
from seqlab import SeqlabError
from seqlab.data import cache, datasets

TEXT = prose().encode()


def entry(key, content="made"):
    return cache.cached("corpora", key, "file", lambda path: path.write_text(content, "utf-8"))


def test_only_what_seqlab_made_is_evicted(write):
    mine = [write(f".cache/corpora/{name}/novel.txt", "mine") for name in ("a", "b", "0" * 32)]
    made = [entry(str(key)) for key in range(7)]
    assert all(file.exists() for file in mine)
    assert made[-1].exists() and sum(file.exists() for file in made) == 4


@posix_only
def test_an_entry_is_private_even_in_a_shared_folder(write):
    (shelf := write(".cache/corpora/mine.txt", "").parent).chmod(0o755)
    assert entry("key").parent.stat().st_mode & 0o777 == 0o700
    assert shelf.stat().st_mode & 0o777 == 0o755


def test_another_release_does_not_reuse_an_entry(monkeypatch):
    assert entry("key", "old").read_bytes() == entry("key", "again").read_bytes() == b"old"
    monkeypatch.setattr(seqlab, "__version__", "99.0")
    assert entry("key", "new").read_bytes() == b"new"


def sha256(content):
    return hashlib.sha256(content).hexdigest()


@pytest.fixture
def published(write, monkeypatch):
    """A data set named `toy`, served from this machine."""
    path = write("site/toy/toy.txt", TEXT)
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=path.parent)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        parts = {"train": {"toy.txt": sha256(TEXT)}}
        toy = datasets.Dataset("generate", "toy", f"http://127.0.0.1:{server.server_port}/", parts)
        monkeypatch.setitem(datasets.DATASETS, "toy", toy)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield path
        server.shutdown()


def test_a_download_is_kept_only_if_its_checksum_is_right(published):
    published.write_bytes(b"<html>not found</html>")
    with pytest.raises(SeqlabError, match="checksum"):
        datasets.locate(["toy"])
    published.unlink()
    with pytest.raises(SeqlabError, match="HTTPError"):
        datasets.locate(["toy"])
    assert not any(Path(".cache/toy").iterdir())
    published.write_bytes(TEXT)
    assert datasets.locate(["toy"])[0].read_bytes() == TEXT


def test_a_download_never_replaces_a_file(published, write):
    mine = write(".cache/toy/toy.txt", "mine")
    with pytest.raises(SeqlabError, match="not the published file"):
        datasets.locate(["toy"])
    assert mine.read_bytes() == b"mine"


def test_a_download_stops_the_clock_and_shows_progress(published, cli, monkeypatch):
    now, skipped, serve = time.perf_counter, [], http.server.SimpleHTTPRequestHandler.do_GET
    monkeypatch.setattr(time, "perf_counter", lambda: now() + sum(skipped))
    monkeypatch.setattr(
        http.server.SimpleHTTPRequestHandler, "do_GET", lambda h: skipped.append(900) or serve(h)
    )
    outcome = cli("train", "toy", "--steps", 2, "--out", "run")
    assert "100%  downloaded" in outcome.err
    assert skipped and seqlab.load("run").results["seconds"] < 900


@pytest.mark.parametrize("name", ["toy.txt", "toy.txt.gz"])
def test_a_local_copy_is_used_and_checked(published, monkeypatch, name):
    monkeypatch.setitem(datasets.DATASETS, "toy", replace(datasets.DATASETS["toy"], gzipped=True))
    monkeypatch.setenv("SEQLAB_DATA", str(published.parent.parent))
    pack, path = gzip.compress if name.endswith("gz") else bytes, published.with_name(name)
    published.unlink()
    path.write_bytes(pack(TEXT))
    assert seqlab.train("toy", steps=1, **TINY).results
    path.write_bytes(pack(b"edited"))
    with pytest.raises(SeqlabError, match="not the published file"):
        datasets.locate(["toy"])


def test_imdb_offline_takes_the_published_archive(write, monkeypatch, tmp_path):
    monkeypatch.setenv("SEQLAB_DATA", str(tmp_path / "data"))
    with pytest.raises(SeqlabError, match=r"imdb.aclImdb_v1\.tar\.gz, under SEQLAB_DATA"):
        datasets.locate(["imdb"])
    path, imdb = write("data/imdb/aclImdb_v1.tar.gz", ""), datasets.DATASETS["imdb"]
    with tarfile.open(path, "w:gz") as tar:
        for name in ("train/pos/1_9", "train/neg/2_1", "train/unsup/3_0", "test/pos/4_8"):
            member = tarfile.TarInfo(f"aclImdb/{name}.txt")
            member.size = 4
            tar.addfile(member, io.BytesIO(b"text"))
    small = replace(imdb, archive=(path.name, sha256(path.read_bytes())))
    monkeypatch.setitem(datasets.DATASETS, "imdb", small)
    train, test = datasets.locate(["imdb", "imdb:test"])
    assert sorted(file.stem for file in train.glob("*/*")) == ["1_9", "2_1"]
    assert [file.stem for file in test.glob("*/*")] == ["4_8"]
