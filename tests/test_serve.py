"""The JSON API, over real connections on loopback."""

import itertools
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import openai
import pytest
import torch
from conftest import command, posix_only, sales, served

from seqlab.tasks.generate.sampler import Draft


@pytest.fixture(scope="module")
def address(writer):
    with served(writer) as address:
        yield address


@pytest.fixture(scope="module")
def web():
    with httpx.Client(timeout=60, trust_env=False) as client:
        yield client


@pytest.fixture
def client(address):
    http = openai.DefaultHttpxClient(trust_env=False)
    with openai.OpenAI(base_url=f"{address}/v1", api_key="none", http_client=http) as client:
        yield client


@pytest.fixture
def complete(client):
    [model] = client.models.list()
    return lambda **options: client.completions.create(model=model.id, **options)


@posix_only
def test_the_command_prints_its_address_and_stops_on_ctrl_c(writer, web, cli):
    with command("serve", writer.path, "--port", 0, text=True) as process:
        try:
            address = process.stdout.readline().strip()
            assert address.startswith("http://127.0.0.1:")
            assert web.get(f"{address}/api/model").json()["verdict"] == writer.verdict
            taken = cli("serve", writer.path, "--port", address.rpartition(":")[2])
            assert taken.code == 1 and "another --port" in taken.err
        finally:
            process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=30)[1] and process.returncode == 0


def test_generating_gives_what_the_library_does(writer, address, web):
    options = {"prompt": "The 春", "length": 80, "seed": 3, "top_k": 20}
    for n in (1, 3):
        body = options | {"n": n}
        answer = web.post(f"{address}/api/generate", json=body).json()
        assert answer["samples"] == writer.samples(**body) and "春" in answer["notes"][0]
        streamed = web.post(f"{address}/api/generate", json=body | {"stream": True})
        assert streamed.text == writer.generate(**body)
    tokens = web.post(f"{address}/api/next", json={"prompt": "The", "top_k": 3}).json()["tokens"]
    assert len(tokens) == 3 and sum(token["chance"] for token in tokens) == pytest.approx(1)
    assert writer.generate("The", temperature=0).startswith("The" + tokens[0]["text"])


def test_the_other_tasks_give_what_the_library_does(judge, speller, prophet, web):
    texts, numbers, newer = ["a lovely day", "", "足球比赛"], ["305", "", "77"], sales(650)
    with served(judge) as address:
        answer = web.post(f"{address}/api/classify", json={"texts": texts, "top": 2}).json()
        found = [(p["label"], p["confidence"]) for p in answer["predictions"]]
        assert found == judge.classify(texts) and len(answer["predictions"][0]["top"]) == 2
        assert "/api/classify" in web.post(f"{address}/v1/completions", json={}).text
    with served(speller) as address:
        answer = web.post(f"{address}/api/translate", json={"texts": numbers}).json()
        assert answer == {"translations": speller.translate(numbers), "notes": []}
    with served(prophet) as address:
        for body, data in ({}, None), ({"csv": newer.to_csv(index=False)}, newer):
            rows = web.post(f"{address}/api/forecast", json=body).json()["forecast"]
            expected = prophet.forecast(data)
            assert [row["date"] for row in rows] == expected["date"].astype(str).tolist()
            assert [row["upper"] for row in rows] == pytest.approx(expected["upper"].tolist())
        a_path = web.post(f"{address}/api/forecast", json={"csv": prophet.manifest.data[0]})
        assert a_path.status_code == 400 and "data.csv" not in a_path.text


def test_the_openai_client(writer, complete):
    whole = complete(prompt="The miller", max_tokens=30, temperature=0)
    [choice], usage = whole.choices, whole.usage
    greedy = writer.generate("The miller", temperature=0, length=len(choice.text))
    assert ("The miller" + choice.text, choice.finish_reason) == (greedy, "length")
    assert (usage.prompt_tokens, usage.completion_tokens) == (
        len(writer.tokenizer.encode("The miller")),
        30,
    )
    stopped = complete(prompt="The miller", max_tokens=30, temperature=0, stop=["zz", "."])
    assert stopped.choices[0].text == choice.text.partition(".")[0] != choice.text
    assert stopped.choices[0].finish_reason == "stop"

    options = {"prompt": ["A", "My 猫"], "n": 2, "seed": 1, "echo": True, "stop": " the r"}
    whole = complete(**options)
    *chunks, last = complete(**options, stream=True, stream_options={"include_usage": True})
    assert last.usage == whole.usage and len(whole.choices) == 4 < len(chunks)
    for choice in whole.choices:
        parts = [chunk.choices[0] for chunk in chunks if chunk.choices[0].index == choice.index]
        assert "".join(part.text for part in parts) == choice.text
        assert [part.finish_reason for part in parts if part.finish_reason] == [
            choice.finish_reason
        ]
    assert complete(prompt="A", max_tokens=0).choices[0].text == ""
    for refused in ({"best_of": 2}, {"temperature": -1}, {"frequency_penalty": 1}):
        with pytest.raises(openai.APIStatusError, match=next(iter(refused))):
            complete(prompt="A", **refused)


def test_logprobs_are_the_networks(writer, complete):
    prompt = "The miller found 猫"
    ids = writer.tokenizer.encode(prompt).tolist()
    options = {"echo": True, "logprobs": 3, "max_tokens": 4, "top_p": 0}
    [choice] = complete(prompt=prompt, **options).choices
    found, known = choice.logprobs, len(ids)
    with torch.no_grad():
        log_probs = writer.module(torch.tensor([ids]))[0][0].log_softmax(1)
    wanted = [*log_probs[range(known - 1), ids[1:]].tolist(), log_probs[-1].max().item()]
    assert found.token_logprobs[0] is None and len(found.tokens) == known + 4
    assert found.token_logprobs[1 : known + 1] == pytest.approx(wanted, abs=1e-4)
    assert found.tokens[known - 1] == "bytes:\\xab" and len(found.top_logprobs[-1]) == 3
    for token, start in zip(found.tokens, found.text_offset, strict=True):
        assert choice.text[start:].startswith(token) or token.startswith("bytes:")
    assert complete(prompt=[ids], **options).choices == [choice]
    chunks = complete(prompt=prompt, stream=True, **options)
    assert [t for chunk in chunks for t in chunk.choices[0].logprobs.tokens] == found.tokens
    with pytest.raises(openai.APIStatusError, match="ids are below"):
        complete(prompt=[10**6])


def test_every_token_of_an_item_has_a_logprob(namer, web):
    with served(namer) as address:
        body = {"prompt": "kalo", "echo": True, "logprobs": 0, "max_tokens": 0}
        [choice] = web.post(f"{address}/v1/completions", json=body).json()["choices"]
    wanted = -np.log(2) * namer.inspect("kalo").surprise[:-1]
    assert choice["logprobs"]["token_logprobs"] == pytest.approx(wanted, abs=1e-4)


def test_chat_continues_the_last_message(client, complete):
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "The miller"}]},
    ]
    options = {"model": "any", "messages": messages, "max_completion_tokens": 9, "seed": 1}
    wanted = complete(prompt="The miller", max_tokens=9, seed=1).choices[0].text
    assert client.chat.completions.create(**options).choices[0].message.content == wanted
    chunks = client.chat.completions.create(**options, stream=True)
    assert "".join(chunk.choices[0].delta.content for chunk in chunks) == wanted


def test_each_documented_example_runs(each_task, web):
    with served(each_task) as address:
        spec = web.get(f"{address}/openapi.json").json()

        def schema(part):
            name = part["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
            return spec["components"]["schemas"][name]

        posts = {path: verbs["post"] for path, verbs in spec["paths"].items() if "post" in verbs}
        assert f"/api/{each_task.task}" in posts
        for path, post in posts.items():
            [example] = schema(post["requestBody"])["examples"]
            assert web.post(address + path, json=example).status_code == 200
            refused = web.post(address + path, json={"no such field": 1}).json()
            assert [*post["responses"]] == ["200", "4XX"]
            assert refused.keys() == schema(post["responses"]["4XX"])["properties"].keys()


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("view", {"json": {"text": "1\n" * 1000, "beam": 20}}),
        ("file?name=a.txt&beam=20", {"content": "1\n" * 1000}),
    ],
)
def test_a_long_translation_stops_once_its_client_has_left(speller, web, monkeypatch, path, body):
    asked, left = [], threading.Event()

    def slowly(model, texts, **options):
        asked.extend(texts)
        left.wait(30), time.sleep(0.1)
        return texts

    monkeypatch.setattr(type(speller), "translate", slowly)
    with served(speller) as address:
        with pytest.raises(httpx.ReadTimeout):
            web.post(f"{address}/{path}", timeout=httpx.Timeout(30, read=0.5), **body)
        left.set()
        for _ in range(5):
            assert web.post(f"{address}/api/translate", json={"texts": ["2"]}).is_success
    assert asked.count("1") < 200


def test_twenty_clients_get_the_answers_that_they_would_get_alone(writer, address, web):
    bodies = [{"prompt": "The"[: i % 4], "length": 300, "seed": i} for i in range(20)]

    def ask(body):
        return web.post(f"{address}/api/generate", json=body | {"stream": True}).text

    with ThreadPoolExecutor(20) as clients:
        assert list(clients.map(ask, bodies)) == [writer.generate(**body) for body in bodies]


@pytest.mark.parametrize("stream", ["true", "false"])
@pytest.mark.parametrize(
    "path, size", [("api/generate", "length"), ("v1/completions", "max_tokens")]
)
def test_a_dropped_client_stops_its_work(address, monkeypatch, stream, path, size):
    tokens, push = [], Draft.push

    def slowly(draft, token):
        time.sleep(0.002)
        tokens.append(token)
        return push(draft, token)

    monkeypatch.setattr(Draft, "push", slowly)
    body, port = f'{{"{size}": 20000, "stream": {stream}}}', int(address.rpartition(":")[2])
    head = f"POST /{path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    with socket.create_connection(("127.0.0.1", port)) as client:
        client.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        while not tokens:
            time.sleep(0.01)
    before = 0
    while len(tokens) > before:
        before = len(tokens)
        time.sleep(0.2)
    assert len(tokens) < 1000


def test_oversized_and_malformed_requests_are_refused_clearly(address, web):
    def refusal(**options):
        headers = {"Content-Type": "application/json"}
        response = web.post(f"{address}/api/generate", headers=headers, **options)
        assert len(response.content) < 400
        return f"{response.status_code} {response.json()['error']['message']}"

    assert refusal(content=b" " * 2_100_000).startswith("413 The request is over")
    assert refusal(content=itertools.repeat(b" " * 100_000, 21)).startswith("413")
    assert refusal(json={"prompt": "x" * 30_000}).startswith("422 prompt")
    assert refusal(json={"length": 10**9}).startswith("422 length")
    assert refusal(json={"length": 20_000, "n": 200}).startswith("400 That is over")
    assert refusal(json={"lenght": 5}).startswith("422 lenght")
    assert refusal(json={"temperature": -1, "stream": True}).startswith("400 temperature")
    assert refusal(content=b'{"prompt": "\\ud800"}').startswith("4")
    assert refusal(content=b"{").startswith("422")


def test_another_website_cannot_use_it(address, web):
    def status(**headers):
        return web.post(f"{address}/api/generate", json={"length": 1}, headers=headers).status_code

    assert status(origin=address) == status(host="localhost:1", origin="http://localhost:1") == 200
    for origin in ("https://example.com", "null", "http://127.0.0.1:1", f"{address}.example.com"):
        assert status(origin=origin) == 403
    for host in ("example.com", "localhost.example.com", "127.0.0.1@example.com"):
        assert status(host=host) == status(host=host, origin=f"http://{host}") == 403
    assert web.get(address).headers["x-frame-options"] == "DENY"
