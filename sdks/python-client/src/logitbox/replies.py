"""What to do with a reply: join its stream, run its tool calls, and put it in the next request."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, cast

from .fields import Message
from .results import Generation, Piece, ToolCallText
from .transport import to_json

# Each piece of a stream has more of these. The other fields come once.
GROWING = ("text", "reasoning", "answer", "tool_calls", "tokens", "logprobs", "events", "steps")


@dataclass(frozen=True)
class ToolCall:
    """A call that the model made, with its arguments parsed."""

    id: str
    name: str
    arguments: dict[str, Any]

    def result(self, value: object) -> Message:
        """The message that answers this call. A value that isn't text is sent as JSON."""
        content = value if isinstance(value, str) else to_json(value)
        return {"role": "tool", "tool_call_id": self.id, "content": content}


def tool_calls(reply: Generation) -> list[ToolCall]:
    """The calls of a whole reply. A stream needs `join` first."""
    return [
        ToolCall(call["id"], call["name"], json.loads(call["arguments"]))
        for call in reply.get("tool_calls", [])
    ]


def as_message(reply: Generation) -> Message:
    """The reply as the assistant's message, with its reasoning and its calls."""
    message: Message = {"role": "assistant", "content": reply.get("answer", reply["text"])}
    if reasoning := reply.get("reasoning"):
        message["reasoning"] = reasoning
    if calls := reply.get("tool_calls"):
        message["tool_calls"] = calls
    return message


def join(pieces: Iterable[Piece]) -> Generation:
    """A stream's pieces as one reply. A call whose arguments were cut short is left out."""
    whole: dict[str, Any] = {"events": []}
    for piece in pieces:
        for field, value in cast(dict[str, Any], piece).items():
            if field in whole and field in GROWING:
                whole[field] += value
            else:
                whole[field] = list(value) if isinstance(value, list) else value
    if "finish_reason" not in whole:
        raise ValueError("the stream's last piece is missing")
    if "tool_calls" in whole:
        whole["tool_calls"] = _joined_calls(whole["tool_calls"])
    return cast(Generation, whole)


def _joined_calls(parts: Iterable[ToolCallText]) -> list[ToolCallText]:
    calls: dict[int, ToolCallText] = {}
    for part in parts:
        call = calls.setdefault(part["index"], {**part, "arguments": ""})
        call["arguments"] += part["arguments"]
    return [call for call in calls.values() if _is_json(call["arguments"])]


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True
