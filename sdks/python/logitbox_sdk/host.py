"""What a plugin can ask of the server, beside the vocabulary."""

import json

from . import imports


def random() -> float:
    """In [0, 1), from a stream that the request's seed fixes. Not for `prepare` or `draft`."""
    return imports.current.random()


def emit(value: object) -> None:
    """Sends a value to the client, as JSON. Not for `prepare` or `draft`."""
    imports.current.emit(json.dumps(value))


def log(message: object) -> None:
    """Writes a line to the operator's log. There is no stdout for `print`."""
    imports.current.log(str(message))
