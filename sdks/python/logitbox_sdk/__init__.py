"""Try a logitbox sampler in Python. A step takes tens of milliseconds.

`model` is left out here, so that only a plugin that imports it is built with its powers.
"""

from . import host, vocab
from .forced import Forced
from .plugin import BANNED, Hold, Plugin, PluginError, Rewind, Sequence, Stop, Verdict, softmax
from .search import Branch, BranchState, Choice, Search

__all__ = [
    "BANNED",
    "Branch",
    "BranchState",
    "Choice",
    "Forced",
    "Hold",
    "Plugin",
    "PluginError",
    "Rewind",
    "Search",
    "Sequence",
    "Stop",
    "Verdict",
    "host",
    "softmax",
    "vocab",
]
