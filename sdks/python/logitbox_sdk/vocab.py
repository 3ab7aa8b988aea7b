"""The model's vocabulary."""

from . import imports


def size() -> int:
    return imports.current.vocab_size()


def token_bytes(token: int) -> bytes:
    """The token's spelling. It can be a part of a UTF-8 character."""
    return imports.current.token_bytes(token)


def text(token: int) -> bytes:
    """What the token adds to the generated text: nothing, for a control or end token."""
    return b"" if is_control(token) or token in end_tokens() else token_bytes(token)


def is_control(token: int) -> bool:
    """Whether the token is markup of the model, such as `<|im_start|>`, and not text."""
    return imports.current.is_control(token)


def end_tokens() -> list[int]:
    """Every token that ends a generation. Many models have several."""
    return imports.current.end_tokens()


def tokenize(text: str) -> list[int]:
    """Text tokens whose bytes, joined, are exactly `text`."""
    return imports.current.tokenize(text)
