"""A client for the logitbox server."""

from .client import Client
from .fields import Context, Message, Plugin, Settings
from .results import Candidate, Floats, Generation, Piece, Score, Step, Token, Vocabulary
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
    "Piece",
    "Plugin",
    "Sampler",
    "Score",
    "Settings",
    "Step",
    "Token",
    "Vocabulary",
    "log_softmax",
]
