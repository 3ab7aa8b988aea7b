"""These run against the server at LOGITBOX_URL, which tests/e2e/clients.rs starts."""

import pytest
from logitbox import Client


@pytest.fixture(scope="session")
def client():
    with Client(model="test") as connected:
        yield connected
