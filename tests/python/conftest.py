"""These run against the servers that tests/e2e/clients.rs starts."""

import os

import pytest
from logitbox import Client


@pytest.fixture(scope="session")
def client():
    with Client(model="test") as connected:
        yield connected


@pytest.fixture(scope="session")
def url():
    return os.environ["LOGITBOX_URL"]


@pytest.fixture(scope="session")
def guarded_url():
    """One slot, no queue, the key `secret`, and a model `missing`."""
    return os.environ["GUARDED_URL"]


@pytest.fixture(scope="session")
def varied_url():
    """The models `test` and `reasons`, MiniLM, a cross-encoder, and the preset `cold` of `test`."""
    return os.environ["VARIED_URL"]
