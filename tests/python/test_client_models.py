"""The client's list of models, embeddings and reranking."""

import json
from pathlib import Path

import httpx
import numpy as np
import openai
import pytest
from logitbox import Client, LogitboxError
from logitbox.results import ModelInfo, ModelMeta

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"
# What sentence-transformers gave.
RECORDED = json.loads((Path(__file__).parents[1] / "data/imports.json").read_text())


def test_models_and_presets_are_listed(varied_url):
    listed = Client(varied_url).models()
    assert listed == httpx.get(f"{varied_url}/v1/models", trust_env=False).json()["data"]
    models = {model["id"]: model for model in listed}
    assert (models["cold"]["preset_of"], models["test"]["preset_of"]) == ("test", None)
    assert (models["test"]["meta"]["n_layer"], models[MINILM]["meta"]["n_layer"]) == (30, 6)
    assert models["cold"].keys() == ModelInfo.__annotations__.keys()
    assert models["cold"]["meta"].keys() == ModelMeta.__annotations__.keys()


def test_embeddings_are_those_that_openai_gets(varied_url):
    api = openai.OpenAI(base_url=f"{varied_url}/v1", api_key="unused", max_retries=0)
    client, texts = Client(varied_url, model=MINILM), ["A cat sat.", "Prices fell."]
    theirs = api.embeddings.create(model=MINILM, input=texts, encoding_format="float").data
    ours = client.embed(iter(texts))
    assert (ours.shape, ours.dtype) == ((2, 384), np.float32)
    assert np.array_equal(ours, np.float32([entry.embedding for entry in theirs]))
    assert client.embed(texts[1]) == pytest.approx(ours[1], abs=1e-3)
    assert client.embed(np.array(texts), dimensions=8).shape == (2, 8)


def test_a_rerankers_scores_come_in_the_documents_order(varied_url):
    client, case = Client(varied_url, model=CROSS_ENCODER), RECORDED["reranking"]
    scores = client.rerank(case["query"], case["documents"][::-1])
    assert scores == pytest.approx(case["scores"][::-1], abs=0.02)
    assert client.rerank("a", "c " * 600, truncate=True).shape == (1,)


def test_the_other_dialects_errors_have_the_native_codes(varied_url, guarded_url):
    def code(call, *arguments):
        with pytest.raises(LogitboxError) as caught:
            call(*arguments)
        return caught.value.code

    embedder, reranker = (Client(varied_url, model=name) for name in (MINILM, CROSS_ENCODER))
    assert code(embedder.embed, "c " * 600) == "context_overflow"
    assert code(reranker.rerank, "a", ["c " * 600]) == "context_overflow"
    assert code(embedder.rerank, "a", ["b"]) == code(embedder.embed, []) == "invalid_request"
    assert code(Client(varied_url, model="other").embed, "a") == "unknown_model"
    assert code(Client(guarded_url).models) == "unauthorized"
    assert code(Client(guarded_url).rerank, "a", ["b"]) == "unauthorized"
