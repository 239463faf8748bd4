"""The bodies of OpenAI's requests."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt

from seqlab.pages.api import MAX_CHARACTERS, Body, Text, example

MAX_WRITTEN = 200_000  # characters, or tokens, in all the samples of one request
MAX_SAMPLES = 256
COMPLETION_TOKENS, CHAT_TOKENS = 16, 256  # where a request gives no limit
Stop = Annotated[str, Field(min_length=1, max_length=200)]
Length = Annotated[int, Field(ge=0, le=MAX_CHARACTERS)]
Ids = Annotated[list[NonNegativeInt], Field(min_length=1, max_length=MAX_CHARACTERS)]


class StreamOptions(Body):
    include_usage: bool = False


class Options(Body):
    """As OpenAI defines them, with `top_k` and `label` added. What seqlab lacks is refused."""

    model: str | None = Field(None, description="Any name: there is one model.")
    max_tokens: Length | None = None
    temperature: float | None = 1.0
    top_p: float | None = None
    top_k: int | None = None
    label: Text | None = None
    n: int | None = Field(1, ge=1, le=MAX_SAMPLES)
    stop: Stop | Annotated[list[Stop], Field(max_length=4)] | None = None
    seed: int | None = None
    stream: bool | None = False
    stream_options: StreamOptions | None = None
    user: str | None = None
    frequency_penalty: float | None = Field(0, ge=0, le=0)
    presence_penalty: float | None = Field(0, ge=0, le=0)
    logit_bias: dict[str, float] | None = Field(None, max_length=0)


class Completion(Options):
    model_config = example(prompt="", max_tokens=32)
    prompt: Text | Ids | Annotated[list[Text | Ids], Field(max_length=MAX_SAMPLES)] | None = ""
    echo: bool | None = False
    logprobs: int | None = Field(None, ge=0, le=20)
    best_of: Literal[1] | None = None
    suffix: Literal[""] | None = None


class Part(Body):
    type: Literal["text"]
    text: Text


class Message(Body):
    role: str
    content: Text | Annotated[list[Part], Field(max_length=10)] | None = None
    name: str | None = None


class Chat(Options):
    """The model continues the last message, and reads no other."""

    model_config = example(messages=[{"role": "user", "content": "The"}], max_tokens=32)
    messages: list[Message] = Field(min_length=1)
    max_completion_tokens: Length | None = None
    logprobs: Literal[False] | None = None

    def as_completion(self) -> Completion:
        content = self.messages[-1].content or ""
        prompt = content if isinstance(content, str) else "".join(part.text for part in content)
        limits = self.max_completion_tokens, self.max_tokens, CHAT_TOKENS
        options = {name: getattr(self, name) for name in Options.model_fields}
        options["max_tokens"] = next(limit for limit in limits if limit is not None)
        return Completion.model_construct(prompt=prompt, **options)
