"""A template's own rendering of calls goes through the mask and the parser, and must come back."""

import json

NOTE = 'é 🎉 "q" \\\n</tool_call> </parameter> </function> <tool_call|> [TOOL_CALLS] ]}'
PLACE = {"open": True, "at": [1.5, -2], "inner": {"é": "日本"}}
CALLS = [("find.all", {"note": NOTE, "place": PLACE, "days": 12, "code": "007"}), ("now", {})]
TEXT, REASONING = "Let me look.", "They ask for a place."


def described(kind, **more):
    return {"type": kind, "description": "Some words.", **more}


INNER = described("object", properties={"é": described("string")})
PLACE_SCHEMA = {
    "open": described("boolean"),
    "at": described("array", items={"type": "number"}),
    "inner": INNER,
}
PROPERTIES = {
    "days": described("integer"),
    "code": described("string"),
    "note": described("string"),
    "place": described("object", properties=PLACE_SCHEMA),
}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "A tool.", "parameters": schema}}
    for name, schema in [
        ("find.all", {"type": "object", "properties": PROPERTIES, "required": ["days"]}),
        ("now", {"type": "object", "properties": {}}),
    ]
]
ASK = {"role": "user", "content": "Where?"}


def turn(calls, content="", reasoning=""):
    made = [
        {"id": f"a1B2c3D4{n}", "type": "function", "function": {"name": name, "arguments": values}}
        for n, (name, values) in enumerate(calls)
    ]
    thought = {"reasoning_content": reasoning} if reasoning else {}
    return {"role": "assistant", "content": content, "tool_calls": made} | thought


def history(calls):
    results = [
        {
            "role": "tool",
            "tool_call_id": call["id"],
            "name": call["function"]["name"],
            "content": "Sun",
        }
        for call in turn(calls)["tool_calls"]
    ]
    return [ASK, turn(calls), *results]


def written(template, message, thinking):
    """What the model would write for the message. None if the template doesn't show its calls."""
    variables = {"tools": TOOLS, "enable_thinking": thinking, "thinking": thinking}
    message = message | ({"thinking": REASONING} if "reasoning_content" in message else {})
    prompt = template.render([ASK], **variables)
    whole = template.render([ASK, message], add_generation_prompt=False, **variables) or ""
    if any(
        whole.count(c["function"]["name"]) <= prompt.count(c["function"]["name"])
        for c in message["tool_calls"]
    ):
        return None
    # A template may end its prompt otherwise than it begins a finished reply, with or without tags.
    for tail in [
        "",
        "<think>\n</think>",
        "<think>\n",
        "<think></think>",
        "<|channel>thought\n<channel|>",
    ]:
        if prompt.endswith(tail) and whole.startswith(prompt.removesuffix(tail)):
            reply = whole.removeprefix(prompt.removesuffix(tail))
            return reply.removeprefix("</think>") if tail else reply
    raise AssertionError(f"the reply {whole!r} doesn't follow its prompt")


def check_round_trips(post, template, spell, ends):
    """Returns the names of the cases that the template can render."""
    passed = []
    for case, calls, content, reasoning in [
        ("one", CALLS[:1], "", ""),
        ("two", CALLS, "", ""),
        ("after text", CALLS[:1], TEXT, ""),
        ("after reasoning", CALLS[:1], "", REASONING),
    ]:
        text = written(template, turn(calls, content, reasoning), bool(reasoning))
        # Some templates show no text or reasoning before a call.
        if text is None or reasoning + content not in text.partition(calls[0][0])[0]:
            continue
        text = text[: min((text.index(end) for end in ends if end in text), default=None)]
        # In a string, what spells a tag is only text.
        before, inside, after = text.partition(
            "</tool_call> </parameter> </function> <tool_call|> [TOOL_CALLS]"
        )
        tokens = (
            spell(before) + [token for letter in inside for token in spell(letter)] + spell(after)
        )
        plugins = [{"name": "scripted", "params": {"steps": [[token] for token in tokens]}}]
        body = {"messages": [ASK], "tools": TOOLS, "plugins": plugins, "max_tokens": 2000}
        switch = {"enable_thinking": bool(reasoning), "thinking": bool(reasoning)}
        try:
            reply = json.loads(post("/v1/generate", body | {"chat_template_kwargs": switch}))
        except AssertionError as fault:
            raise AssertionError(f"{case}: {fault} for {text!r}") from None
        found = [(call["name"], json.loads(call["arguments"])) for call in reply["tool_calls"]]
        said = reply["reasoning"] + reply["answer"]
        assert (found, said) == (calls, reasoning + content), f"{case}: {reply} of {text!r}"
        passed.append(case)
    return passed
