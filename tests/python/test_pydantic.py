"""What Pydantic asks for, Pydantic parses: through the `openai` package, at temperature 1."""

import datetime
import decimal
import enum
import ipaddress
import pathlib
import uuid
from typing import Annotated, Literal

import openai
import pytest
from pydantic import AnyUrl, BaseModel, Field, PositiveInt, SecretStr, create_model
from pydantic.json_schema import GenerateJsonSchema

Word = Annotated[str, Field(max_length=8)]


class Colour(enum.Enum):
    RED = "red"
    GREEN = "green"


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: Annotated[int, Field(ge=0, le=9)]


class Dog(BaseModel):
    kind: Literal["dog"]
    barks: bool


class Chain(BaseModel):
    rest: "Chain | None"


# Each with an example, since the model sees no schema and a free text may go on for long.
FIELDS = {
    "str": (str, '"cat"'),
    "int": (int, "7"),
    "positive": (PositiveInt, "7"),
    "float": (float, "2.5"),
    "price": (Annotated[float, Field(gt=0, le=99.99, multiple_of=0.01)], "2.5"),
    "bool": (bool, "true"),
    "bytes": (bytes, '"cat"'),
    "secret": (SecretStr, '"cat"'),
    "pattern": (Annotated[str, Field(pattern=r"^[A-Z]{2}-\d{3}$")], '"AB-123"'),
    "literal": (Literal["a", 2] | None, '"a"'),
    "enum": (Colour, '"red"'),
    "optional": (int | None, "null"),
    "date": (datetime.date, '"2024-02-29"'),
    "datetime": (datetime.datetime, '"2024-02-29T10:00:00Z"'),
    "time": (datetime.time, '"10:00:00Z"'),
    "timedelta": (datetime.timedelta, '"PT5M"'),
    "uuid": (uuid.UUID, '"123e4567-e89b-42d3-a456-426614174000"'),
    "path": (pathlib.Path, '"/tmp/a"'),
    "url": (AnyUrl, '"https://a.org/"'),
    "ipv4": (ipaddress.IPv4Address, '"10.0.0.1"'),
    "ipv6": (ipaddress.IPv6Address, '"::1"'),
    "list": (list[int], "[1, 2]"),
    "tuple": (tuple[Word, bool], '["a", true]'),
    "set": (Annotated[set[Word], Field(min_length=3, max_length=4)], '["a", "a", "a"]'),
    "frozenset": (frozenset[Colour], '["red", "red"]'),
    "dict": (dict[str, int], '{"a": 1}'),
    "keyed": (Annotated[dict[Colour, bool], Field(min_length=2)], '{"red": true, "green": true}'),
    "union": (Annotated[Cat | Dog, Field(discriminator="kind")], '{"kind": "dog", "barks": true}'),
    "recursive": (Chain, '{"rest": {"rest": null}}'),
}


@pytest.mark.parametrize("name", FIELDS)
def test_each_common_field_type_is_parsed(url, name):
    annotation, example = FIELDS[name]
    model = create_model("Answer", value=(annotation, ...))
    api = openai.OpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0)
    reply = api.chat.completions.parse(
        model="test",
        messages=[{"role": "user", "content": f'Repeat this: {{"value": {example}}}'}],
        response_format=model,
        temperature=1,
        seed=1,
        n=2,
    )
    assert all(isinstance(choice.message.parsed, model) for choice in reply.choices)


class WithDecimalPattern(GenerateJsonSchema):
    """Without this, the schema of a `Decimal` allows any string."""

    def get_decimal_pattern(self, schema):
        return self.build_decimal_pattern(schema)


def test_a_decimal_is_parsed_where_its_schema_has_the_pattern(url):
    model = create_model("Answer", value=(decimal.Decimal, ...))
    api = openai.OpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0)
    schema = model.model_json_schema(schema_generator=WithDecimalPattern)
    reply = api.chat.completions.create(
        model="test",
        messages=[{"role": "user", "content": 'Repeat this: {"value": "2.50"}'}],
        response_format={"type": "json_schema", "json_schema": {"name": "a", "schema": schema}},
        max_tokens=60,
        seed=1,
        n=2,
    )
    assert all(model.model_validate_json(c.message.content) for c in reply.choices)


def test_the_models_of_a_union_get_no_keys_of_their_own_invention(url):
    model = create_model("Answer", pet=(Cat | Dog, Field(discriminator="kind")))
    api = openai.OpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0)
    schema = {"name": "answer", "schema": model.model_json_schema()}
    reply = api.chat.completions.create(
        model="test",
        messages=[{"role": "user", "content": "Describe a pet in detail, as JSON."}],
        response_format={"type": "json_schema", "json_schema": schema},
        logit_bias={",": 20},
        seed=1,
    )
    text = reply.choices[0].message.content
    assert model.model_validate_json(text, extra="forbid").pet.kind in ("cat", "dog")
