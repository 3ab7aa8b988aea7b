"""A client for the logitbox server."""

from .client import Client
from .fields import Context, Message, Plugin, Settings, Tool
from .replies import ToolCall, as_message, join, tool_calls
from .results import Candidate, Floats, Generation, ModelInfo, Piece, Score, Step, Token, Vocabulary
from .sampling import Sampler, log_softmax
from .transport import LogitboxError

__all__ = [
    "Candidate",
    "Client",
    "Context",
    "Floats",
    "Generation",
    "LogitboxError",
    "Message",
    "ModelInfo",
    "Piece",
    "Plugin",
    "Sampler",
    "Score",
    "Settings",
    "Step",
    "Token",
    "Tool",
    "ToolCall",
    "Vocabulary",
    "as_message",
    "join",
    "log_softmax",
    "tool_calls",
]
