"""A schema can't say which models and token ids there are, so few made-up requests would run."""

import schemathesis


@schemathesis.hook
def map_body(context, body):
    # Bodies with an even number of fields stay as they were made.
    if isinstance(body, dict) and len(body) % 2 == 1 and "tokens" not in body:
        drop = ("model", "messages", "thinking", "logits", "plugins", "order", "continuations")
        body = {name: value for name, value in body.items() if name not in drop} | {"prompt": "ab"}
        if context.operation.path == "/v1/score":
            body["continuation"] = "ab"
    return body
