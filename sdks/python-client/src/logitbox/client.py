import os
from base64 import b64decode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from operator import itemgetter
from typing import Any, Literal, Self, Unpack, cast
from urllib.parse import urlencode

import numpy as np

from .fields import Context, Ids, NativeStages, Settings
from .results import (
    Candidate,
    Floats,
    Generation,
    ModelInfo,
    Piece,
    PluginInfo,
    Score,
    Step,
    Vocabulary,
)
from .sampling import Sampler, draw
from .transport import LogitboxError, Transport

Prompt = str | Ids | None


class Client:
    """Talks to one model of a server. A refusal raises `LogitboxError`.

    A prompt is text or token ids, and `messages=` can take its place.
    `url` and `key` default to the variables LOGITBOX_URL and LOGITBOX_KEY.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        key: str | None = None,
        model: str | None = None,
        timeout: float | None = None,
    ) -> None:
        url = url or os.environ.get("LOGITBOX_URL", "http://127.0.0.1:8470")
        self._http = Transport(url, key or os.environ.get("LOGITBOX_KEY"), timeout)
        self._model = model

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def logits(
        self, prompt: Prompt = None, *, layer: int | None = None, **context: Unpack[Context]
    ) -> Floats:
        """The next token's logits, by token id.

        With `layer`, those that the model's final norm and head make of that block's output.
        """
        return self._http.floats("/v1/logits", self._body(prompt, context, layer=layer))

    def candidates(
        self,
        prompt: Prompt = None,
        *,
        limit: int | None = None,
        ids: Ids | None = None,
        layer: int | None = None,
        **context: Unpack[Context],
    ) -> list[Candidate]:
        """The `limit` most probable next tokens, 10 by default; or else `ids`, in their order."""
        limit = 10 if limit is None and ids is None else limit
        body = self._body(prompt, context, limit=limit, ids=ids, layer=layer)
        reply = self._http.json("/v1/logits", body)
        return cast(list[Candidate], reply["candidates"])

    def score(
        self,
        prompt: Prompt = None,
        *,
        continuation: str | Ids,
        top_n: int = 5,
        **context: Unpack[Context],
    ) -> Score:
        """A word that follows another needs its leading space."""
        body = self._body(prompt, context, continuation=continuation, top_n=top_n)
        return Score.from_json(self._http.json("/v1/score", body))

    def score_each(
        self,
        prompt: Prompt = None,
        *,
        continuations: Sequence[str | Ids],
        top_n: int = 5,
        **context: Unpack[Context],
    ) -> list[Score]:
        """Like `score` for several continuations, which share one evaluation of the context."""
        body = self._body(prompt, context, continuations=continuations, top_n=top_n)
        return [Score.from_json(score) for score in self._http.json("/v1/score", body)["results"]]

    def states(
        self,
        prompt: Prompt = None,
        *,
        layers: Ids = (-1,),
        positions: Literal["last", "all"] = "last",
        **context: Unpack[Context],
    ) -> Floats:
        """The blocks' outputs, as layers × positions × width."""
        body = self._body(prompt, context, layers=layers, positions=positions)
        return self._http.floats("/v1/states", body)

    def embed(self, texts: str | Iterable[str], *, dimensions: int | None = None) -> Floats:
        """Embeddings of length 1: a vector for one text, or a row for each of several."""
        if isinstance(texts, str):
            return cast(Floats, self.embed([texts], dimensions=dimensions)[0])
        body = {"model": self._model, "input": list(texts), "dimensions": dimensions}
        reply = self._http.json("/v1/embeddings", body | {"encoding_format": "base64"})
        rows = [np.frombuffer(b64decode(entry["embedding"]), "<f4") for entry in reply["data"]]
        return np.array(rows, np.float32)

    def rerank(self, query: str, documents: Iterable[str], *, truncate: bool = False) -> Floats:
        """A cross-encoder's score for each document, in the documents' order. Higher is better."""
        listed = [documents] if isinstance(documents, str) else list(documents)
        body = {"model": self._model, "query": query, "documents": listed, "truncate": truncate}
        results = sorted(self._http.json("/v1/rerank", body)["results"], key=itemgetter("index"))
        return np.array([result["relevance_score"] for result in results], np.float32)

    def generate(self, prompt: Prompt = None, **settings: Unpack[Settings]) -> Generation:
        return cast(Generation, self._http.json("/v1/generate", self._body(prompt, settings)))

    def generate_samples(
        self, prompt: Prompt = None, *, n: int, **settings: Unpack[Settings]
    ) -> list[Generation]:
        reply = self._http.json("/v1/generate", self._body(prompt, settings, n=n))
        return cast(list[Generation], reply["results"])

    def stream(self, prompt: Prompt = None, **settings: Unpack[Settings]) -> Iterator[Piece]:
        return self._http.events("/v1/generate", self._body(prompt, settings, stream=True))

    def inspect(
        self,
        prompt: Prompt = None,
        *,
        limit: int = 20,
        rewinds: bool = False,
        tree: bool = False,
        **settings: Unpack[Settings],
    ) -> Generation:
        """A generation with `steps`: the candidates after each sampling stage.

        With `rewinds`, a step also has what was `taken_back` before it. With `tree` and a search,
        the reply has the `tree` of the tokens that the search tried.
        """
        # An older server refuses these fields, even where they are false.
        extras = {name: True for name, is_on in [("rewinds", rewinds), ("tree", tree)] if is_on}
        body = self._body(prompt, settings, limit=limit, **extras)
        return cast(Generation, self._http.json("/v1/inspect", body))

    def inspect_logits(
        self, logits: Sequence[float] | Floats, *, limit: int = 20, **stages: Unpack[NativeStages]
    ) -> Step:
        """What the native stages do to these logits."""
        if not np.isfinite(logits).all():
            raise ValueError("JSON has no infinity: leave banned tokens out of `logits`")
        reply = self._http.json("/v1/inspect", {"logits": logits, "limit": limit, **stages})
        return cast(Step, reply["steps"][0])

    def sample(
        self,
        sampler: Sampler,
        prompt: Prompt = None,
        *,
        max_tokens: int = 256,
        seed: int | None = None,
        **context: Unpack[Context],
    ) -> Iterator[int]:
        """Generates here, drawing each token from `sampler(logits)`.

        It ends at an end token, which isn't yielded, or a full context window. The server's
        prefix cache makes each step cost one token's evaluation.
        """
        tokens = self.tokenize(prompt, **context)
        random = np.random.default_rng(seed)
        for step in range(max_tokens):
            try:
                logits = self.logits(tokens, cache=context.get("cache", True))
            except LogitboxError as error:
                if step > 0 and error.code == "context_overflow":
                    return
                raise
            shape, logits_to_draw = logits.shape, np.asarray(sampler(logits), np.float32)
            if logits_to_draw.shape != shape:
                raise ValueError(f"the sampler returned shape {logits_to_draw.shape}, not {shape}")
            tokens.append(draw(logits_to_draw, random.random()))
            if tokens[-1] in self.vocabulary.end_tokens:
                return
            yield tokens[-1]

    def tokenize(self, prompt: Prompt = None, **context: Unpack[Context]) -> list[int]:
        reply = self._http.json("/v1/tokenize", self._body(prompt, context))
        return cast(list[int], reply["tokens"])

    def detokenize(self, tokens: Ids) -> str:
        reply = self._http.json("/v1/detokenize", {"model": self._model, "tokens": tokens})
        return cast(str, reply["text"])

    @cached_property
    def vocabulary(self) -> Vocabulary:
        query = f"?{urlencode({'model': self._model})}" if self._model else ""
        reply = self._http.json(f"/v1/vocabulary{query}")
        spellings = [bytes(token["bytes"]) for token in reply["tokens"]]
        return Vocabulary(spellings, reply["control_tokens"], reply["end_tokens"])

    def models(self) -> list[ModelInfo]:
        """The models and presets that the server offers."""
        return cast(list[ModelInfo], self._http.json("/v1/models")["data"])

    def plugins(self) -> list[PluginInfo]:
        return cast(list[PluginInfo], self._http.json("/v1/plugins")["plugins"])

    def _body(self, prompt: Prompt, fields: Mapping[str, Any], **more: object) -> dict[str, Any]:
        return {"model": self._model, "prompt": prompt, **fields, **more}
