"""What comes back. The typed dicts are the server's JSON as it is."""

from dataclasses import dataclass
from typing import Any, Literal, NotRequired, Self, TypedDict

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
FinishReason = Literal["end", "length", "stop", "plugin", "tool_calls"]


class Token(TypedDict):
    id: int
    token: str
    bytes: list[int]


class Candidate(Token):
    logit: float
    logprob: float
    probability: float


class Logprob(Token):
    logprob: float


class TokenLogprobs(Logprob):
    top: list[Logprob]


class Probable(Logprob):
    prob: float


class ScoredToken(Probable):
    pos: int
    rank: int | None
    vocab_rank: int
    top: list[Probable]


class StepToken(TypedDict):
    """Given logits have no vocabulary, so their tokens have only an id."""

    id: int
    token: NotRequired[str]
    bytes: NotRequired[list[int]]


class StageCandidate(StepToken):
    logit: float
    probability: float


class Stage(TypedDict):
    name: str
    kept: int
    entropy: float
    candidates: list[StageCandidate]


class Step(TypedDict):
    stages: list[Stage]
    draw: float
    chosen: StepToken
    forced: bool
    # With `rewinds=True`.
    taken_back: NotRequired[list["Rewind"]]


class Rewind(TypedDict):
    """The plugin `by` took back `count` tokens, which came about in these `steps`."""

    by: str
    pos: int
    count: int
    steps: list[Step]


class TreeNode(Logprob):
    """A token that a search tried. Those that are `kept` make up the result.

    `parent` is the index in the tree of the token before it.
    """

    parent: int | None
    kept: bool


class ToolCallText(TypedDict):
    """A call, or in a stream more of the one with this `index`. `arguments` is JSON."""

    index: int
    id: str
    name: str
    arguments: str


class Event(TypedDict):
    plugin: str
    pos: int
    data: Any


class Usage(TypedDict):
    prompt_tokens: int
    cached_tokens: int
    generated_tokens: int
    forward_passes: int
    # How often a plugin took tokens back, and how many in all.
    rewinds: int
    rewound_tokens: int
    # With a search.
    branch_tokens: NotRequired[int]
    most_branches: NotRequired[int]
    # With a plugin that has a companion or a draft model.
    companion_tokens: NotRequired[int]
    companion_passes: NotRequired[int]


class Output(TypedDict):
    text: str
    reasoning: NotRequired[str]
    answer: NotRequired[str]
    tool_calls: NotRequired[list[ToolCallText]]
    tokens: list[int]
    logprobs: NotRequired[list[TokenLogprobs]]
    events: NotRequired[list[Event]]
    steps: NotRequired[list[Step]]
    tree: NotRequired[list[TreeNode]]


class Generation(Output):
    finish_reason: FinishReason
    seed: int
    usage: Usage
    timings: dict[str, float]


class Piece(Output, total=False):
    """One event of a stream. Only the last has these fields."""

    finish_reason: FinishReason
    seed: int
    usage: Usage
    timings: dict[str, float]


class Provenance(TypedDict):
    model: str
    model_sha256: str
    version: str
    context: list[int]
    cache: bool
    exact: bool


class ModelMeta(TypedDict):
    """`n_ctx` is the window that the server gives the model, and `size` is in bytes."""

    vocab_type: int | None
    n_vocab: int
    n_ctx: int
    n_ctx_train: int
    n_embd: int
    n_layer: int
    n_params: int
    size: int


class ModelInfo(TypedDict):
    """`id` is the name to ask for. `meta` is None while the model's file can't be read."""

    id: str
    object: Literal["model"]
    created: int
    owned_by: str
    aliases: list[str]
    # The model behind a preset.
    preset_of: str | None
    meta: ModelMeta | None


class PluginInfo(TypedDict):
    name: str
    version: str
    description: str
    params_schema: dict[str, Any]
    sha256: str


@dataclass(frozen=True, eq=False)
class Score:
    """The arrays have one entry for each of `tokens`."""

    tokens: list[ScoredToken]
    ids: NDArray[np.int64]
    logprobs: Floats
    vocab_ranks: NDArray[np.int64]
    total_logprob: float
    mean_logprob: float
    provenance: Provenance
    usage: Usage
    timings: dict[str, float]

    @classmethod
    def from_json(cls, score: dict[str, Any]) -> Self:
        tokens = score["tokens"]
        return cls(
            tokens=tokens,
            ids=np.array([token["id"] for token in tokens], np.int64),
            logprobs=np.array([token["logprob"] for token in tokens], np.float32),
            vocab_ranks=np.array([token["vocab_rank"] for token in tokens], np.int64),
            total_logprob=score["total_logprob"],
            mean_logprob=score["mean_logprob"],
            provenance=score["provenance"],
            usage=score["usage"],
            timings=score["timings"],
        )


@dataclass(frozen=True)
class Vocabulary:
    """`spellings[id]` is a token's bytes."""

    spellings: list[bytes]
    control_tokens: list[int]
    end_tokens: list[int]
