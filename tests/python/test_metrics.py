"""`/metrics`, as Prometheus's own parser reads it."""

import httpx
from prometheus_client.openmetrics.parser import text_string_to_metric_families


def test_the_text_is_openmetrics(url):
    request = {"prompt": "a", "max_tokens": 2, "plugins": [{"name": "min-tokens"}]}
    httpx.post(f"{url}/v1/generate", json=request, timeout=300).raise_for_status()
    families = text_string_to_metric_families(httpx.get(f"{url}/metrics").text)
    kinds = {family.name: family.type for family in families if family.samples}
    assert kinds["logitbox_first_token_seconds"] == "histogram"
    assert kinds["logitbox_plugin_seconds"] == "counter"
    assert kinds["logitbox_queued_sequences"] == "gauge"
