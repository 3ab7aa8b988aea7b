"""Try a logitbox sampler in Python. A step takes tens of milliseconds."""

from . import host, vocab
from .plugin import BANNED, Hold, Plugin, PluginError, Rewind, Sequence, Stop, Verdict, softmax

__all__ = [
    "BANNED",
    "Hold",
    "Plugin",
    "PluginError",
    "Rewind",
    "Sequence",
    "Stop",
    "Verdict",
    "host",
    "softmax",
    "vocab",
]
