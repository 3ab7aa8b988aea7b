"""A params schema, from a plugin's fields."""

import dataclasses
from typing import Annotated, Any, get_args, get_origin, get_type_hints

TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", dict: "object"}


def params_schema(plugin: type) -> dict[str, Any]:
    if not dataclasses.is_dataclass(plugin):
        raise TypeError(f"{plugin.__name__} must be a dataclass")
    hints = get_type_hints(plugin, include_extras=True)
    properties, required = {}, []
    for field in dataclasses.fields(plugin):
        if field.init:
            properties[field.name] = _schema_of(hints[field.name])
            if field.default is not dataclasses.MISSING:
                properties[field.name]["default"] = field.default
            elif field.default_factory is dataclasses.MISSING:
                required.append(field.name)
    closed = {"type": "object", "additionalProperties": False}
    return closed | {"properties": properties, "required": required}


def _schema_of(hint: Any) -> dict[str, Any]:
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin is Annotated:
        schema = _schema_of(arguments[0])
        for note in arguments[1:]:
            schema |= {"description": note} if isinstance(note, str) else note
        return schema
    if origin is list:
        return {"type": "array", "items": _schema_of(arguments[0]) if arguments else {}}
    if origin not in TYPES:
        raise TypeError(f"a param is a bool, int, float, str, dict or list, and not {hint}")
    return {"type": TYPES[origin]}
