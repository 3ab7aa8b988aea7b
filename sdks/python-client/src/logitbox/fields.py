"""What a request can hold. The server's docs/api.md explains each field."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NotRequired, TypedDict

import numpy as np
from numpy.typing import NDArray

from .results import ToolCallText

Ids = Sequence[int] | NDArray[np.integer[Any]]


class Message(TypedDict):
    role: str
    content: str
    reasoning: NotRequired[str]
    # In a message of the assistant.
    tool_calls: NotRequired[Sequence[ToolCallText]]
    # In a message of a tool, either one says which call it answers.
    tool_call_id: NotRequired[str]
    name: NotRequired[str]


class Tool(TypedDict):
    name: str
    description: NotRequired[str]
    # A JSON Schema of the arguments.
    parameters: NotRequired[Mapping[str, Any]]
    strict: NotRequired[bool]


class Plugin(TypedDict):
    name: str
    id: NotRequired[str]
    params: NotRequired[Mapping[str, Any]]
    scope: NotRequired[Literal["reasoning", "answer", "all"]]


class Context(TypedDict, total=False):
    """Beside the prompt, which is each method's first argument."""

    messages: Sequence[Message]
    prefill: str
    thinking: bool
    reasoning_effort: str
    chat_template_kwargs: Mapping[str, Any]
    # OpenAI's form of a tool works too.
    tools: Sequence[Tool | Mapping[str, Any]]
    # "auto", "none", "required", or a tool's name.
    tool_choice: str | Mapping[str, Any]
    parallel_tool_calls: bool
    add_special: bool
    cache: bool


class NativeStages(TypedDict, total=False):
    logit_bias: Mapping[int, float]
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    order: Sequence[str]
    seed: int


class Settings(Context, NativeStages, total=False):
    plugins: Sequence[Plugin]
    max_tokens: int
    reasoning_temperature: float
    repeat_penalty: float
    repeat_last_n: int
    frequency_penalty: float
    presence_penalty: float
    stop: Sequence[str]
    logprobs: int
    forced: Ids
    draft: bool
