"""Between the interface's exports and the class in plugin.py. componentize-py starts here."""

import json
import sys
import tomllib
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path

import plugin
from componentize_py_types import Err
from logitbox_sdk import Hold, Plugin, PluginError, Rewind, Stop, imports
from logitbox_sdk import Search as SearchPlugin
from logitbox_sdk.driver import Driver
from logitbox_sdk.schema import params_schema
from wit_world.exports import sampler
from wit_world.imports import host

imports.current = host
for name in ["request", "companions", "layers", "steering", "prompt", "branches"]:
    # Each world has only some.
    with suppress(ModuleNotFoundError):
        setattr(imports, name, import_module(f"wit_world.imports.{name}"))

kinds = [*Plugin.__subclasses__(), *SearchPlugin.__subclasses__()]
found = [kind for kind in kinds if kind.__module__ == plugin.__name__]
if len(found) != 1:
    raise TypeError("plugin.py must have one class that extends Plugin or Search")
KIND = found[0]
# `logitbox plugin build` chose the world from the text of plugin.py.
if issubclass(KIND, SearchPlugin) != hasattr(imports, "branches"):
    raise TypeError("a search, and no other class in plugin.py, must begin `class Name(Search):`")
if "logitbox_sdk.model" in sys.modules and not hasattr(imports, "request"):
    raise ImportError("plugin.py itself must have `from logitbox_sdk import model`")
DESCRIPTION = " ".join((KIND.__doc__ or "").split())
SCHEMA = json.dumps(params_schema(KIND))
# This module runs while the plugin is built, when there are still files.
PROJECT_FILE = Path(plugin.__file__).with_name("pyproject.toml")
PROJECT = tomllib.loads(PROJECT_FILE.read_text("utf-8-sig"))["project"]
MANIFEST = sampler.Manifest(PROJECT["name"], PROJECT["version"], DESCRIPTION, SCHEMA)


def causes(error: BaseException) -> str:
    """What it was raised from, and what that was, each after a colon."""
    chain = [error]
    while True:
        last = chain[-1]
        cause = last.__cause__ if last.__suppress_context__ else last.__context__
        if cause is None or cause in chain:
            return "".join(f": {type(own).__name__}: {own}" for own in chain[1:])
        chain.append(cause)


@contextmanager
def reported() -> Iterator[None]:
    """Any exception but a `PluginError` traps, once the log has its traceback."""
    try:
        yield
    except PluginError as error:
        raise Err(f"{error}{causes(error)}") from None
    except Err:
        raise
    except Exception as error:
        # The library's own formatting would open the source files.
        frames = [
            f"{frame.f_code.co_name} ({frame.f_code.co_filename.rpartition('/')[2]}:{line})"
            for frame, line in traceback.walk_tb(error.__traceback__)
        ]
        host.log(f"panicked at {frames[-1]}: {type(error).__name__}: {error}{causes(error)}")
        for frame in reversed(frames[1:]):
            host.log(f"in {frame}")
        raise


class Sampler:
    """Each call gets a new object, so the class keeps the one sequence."""

    driver: Driver

    def describe(self) -> object:
        return MANIFEST

    @reported()
    def prepare(self) -> None:
        KIND.prepare()

    @reported()
    def start(self, params: str, prompt: list[int], max_tokens: int) -> None:
        Sampler.driver = Driver(KIND, json.loads(params), prompt, max_tokens)

    @reported()
    def draft(self) -> list[int]:
        return self.driver.draft()

    @reported()
    def step(self, logits: list[float]) -> object:
        after = self.driver.step(logits)
        if after == logits:
            return sampler.Edit_Pass()
        return sampler.Edit_Replace(list(map(float, after)))

    @reported()
    def accept(self, token: int) -> object:
        match self.driver.accept(token):
            case None:
                return sampler.Verdict_Proceed(0)
            case Hold(count):
                return sampler.Verdict_Proceed(count)
            case Rewind(count):
                return sampler.Verdict_Rewind(count)
            case Stop():
                return sampler.Verdict_Stop()
        raise TypeError("`accept` must return None, Hold(n), Rewind(n) or Stop()")

    @reported()
    def rewind(self, count: int) -> None:
        self.driver.rewind(count)

    @reported()
    def finish(self, reason: sampler.FinishReason) -> None:
        self.driver.finish(reason.name.lower())


class Search:
    """Exported only in the world `search-plugin`."""

    @reported()
    def run(self) -> None:
        Sampler.driver.run()
