"""What the JSON API takes and gives, and its limits."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from seqlab.config import Sampling, Search

MOST_CHARACTERS = 20_000
MOST_WRITTEN = 200_000  # characters, or tokens, in all the samples of one request
MOST_SAMPLES = 256
Text = Annotated[str, Field(max_length=MOST_CHARACTERS)]
Source = Annotated[str, Field(max_length=2000)]
Stop = Annotated[str, Field(min_length=1, max_length=200)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]
Beam = Annotated[int, Field(ge=1, le=20)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)  # a misspelt name is an error


class Prompt(Body):
    """The options are those of `seqlab generate`."""

    prompt: Text = ""
    length: int | None = Field(None, ge=0, le=MOST_CHARACTERS)
    n: int = Field(1, ge=1, le=MOST_SAMPLES)
    temperature: float = Sampling.temperature
    top_k: int | None = None
    top_p: float | None = None
    stop: Stop | None = None
    new_only: bool = False
    seed: Seed | None = None
    stream: bool = Field(False, description="Answer in plain text, as it is written.")

    def sampling(self) -> Sampling:
        return Sampling(**self.model_dump(exclude={"prompt", "stream"}))


class Samples(BaseModel):
    samples: list[str]


class Token(BaseModel):
    text: str
    chance: float


class NextTokens(BaseModel):
    tokens: list[Token]


class Texts(Body):
    texts: list[Text] = Field(max_length=5000)
    top: int = Field(1, ge=1, le=1000, description="How many labels to rank for each text.")


class Label(BaseModel):
    label: str
    confidence: float


class Prediction(Label):
    top: list[Label]


class Predictions(BaseModel):
    predictions: list[Prediction]


class Sources(Body):
    texts: list[Source] = Field(max_length=1000)
    beam: Beam = Search.beam
    length_penalty: float = Search.length_penalty


class Translations(BaseModel):
    translations: list[str]


class Table(Body):
    csv: str = Field("", description="Newer data to continue. Default: the training data.")
    level: float = Field(80, ge=1, le=99.5, description="The percentage for the interval to hold.")


class Row(BaseModel):
    date: str
    series: str
    forecast: float
    lower: float
    upper: float


class Forecast(BaseModel):
    forecast: list[Row]


class TypedText(Body):
    text: Annotated[str, Field(max_length=5000)]


class TypedSource(Body):
    text: Source
    beam: Beam = Search.beam
