"""For each template in a folder: our prompts against those of Transformers, and a reply's way
through every dialect. `scripts/check-templates` runs it."""

import json
import re
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from collections import Counter
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import jinja2
import ollama
import openai
from tokenizers import Tokenizer, models
from transformers import PreTrainedTokenizerFast

from . import calls, model

REASONING, ANSWER = "First, é < 2.\n\nSo it is.", "Yes: 🎉"


def said(role, content, **more):
    return {"role": role, "content": content, **more}


SYSTEM, ASK, REPLY, AGAIN = (
    said("system", "Be brief."),
    said("user", "Who are you?"),
    said("assistant", "A model."),
    said("user", "And why?"),
)
REASONED = said("assistant", "A model.", reasoning_content="They ask.")
INLINE = said("assistant", "<think>\nThey ask.\n</think>\n\nA model.")

# Each with the other fields of its request, which Transformers takes under the same names.
CONVERSATIONS = {
    "a question": ([ASK], {}),
    "a system message": ([SYSTEM, ASK], {}),
    "three turns": ([SYSTEM, ASK, REPLY, AGAIN, said("assistant", "So."), said("user", "Ah")], {}),
    "awkward text": ([said("user", '  déjà "vu" {{ 1 }} <b>\\ 日本\r\n\t🎉\n')], {}),
    "tags in a question": ([said("user", "<think>a</think> <|im_end|> [INST] </s>")], {}),
    "reasoning sent back": ([ASK, REASONED, AGAIN], {}),
    "reasoning in the content": ([ASK, INLINE, AGAIN], {}),
    "thinking on": ([ASK], {"enable_thinking": True}),
    "thinking off": ([ASK, REPLY, AGAIN], {"enable_thinking": False}),
    "other variables": ([ASK], {"thinking": True, "reasoning_effort": "low"}),
    "a reply to continue": ([ASK, said("assistant", "I am ")], {"continue_final_message": True}),
    "two users": ([ASK, AGAIN], {}),
    "two systems": ([SYSTEM, said("system", "Be kind."), ASK], {}),
    "a later system": ([SYSTEM, ASK, REPLY, said("system", "Be kind."), AGAIN], {}),
    "a developer": ([said("developer", "Be brief."), ASK], {}),
    "a greeting": ([SYSTEM, REPLY, ASK], {}),
    "a tool's result": ([ASK, REPLY, said("tool", "It is 42")], {}),
}
ENDS = ["<|im_end|>", "<|eot_id|>", "</s>", "<｜end▁of▁sentence｜>", "\n<|end|>", "<turn|>"]


class Template:
    def __init__(self, path):
        self.name, self.source = path.stem, path.read_text(encoding="utf-8-sig")
        self.tokenizer = PreTrainedTokenizerFast(
            tokenizer_object=Tokenizer(models.BPE()), bos_token=model.BOS, eos_token=model.EOS
        )

    def render(self, messages, **variables):
        """None if the template refuses."""
        variables.setdefault("add_generation_prompt", "continue_final_message" not in variables)
        try:
            return self.tokenizer.apply_chat_template(
                [self.in_its_form(message) for message in messages],
                chat_template=self.source,
                tokenize=False,
                **variables,
            )
        except (jinja2.TemplateError, TypeError, ValueError):
            return None

    def in_its_form(self, message):
        if message["role"] == "developer":
            return message | {"role": "system"}
        if "reasoning_content" in message and re.search(r"\['thinking'\].*/THINK", self.source):
            thinking = {"type": "thinking", "thinking": message["reasoning_content"]}
            return message | {"content": [thinking, {"type": "text", "text": message["content"]}]}
        return message

    def reply(self):
        """What the model would write when it is told to reason, and the reasoning in that."""
        on = {"enable_thinking": True, "thinking": True}
        prompt = self.render([ASK], **on)
        turn = [ASK, said("assistant", ANSWER, reasoning_content=REASONING)]
        whole = self.render(turn, add_generation_prompt=False, **on) or ""
        if whole.startswith(prompt) and REASONING in whole:
            return whole[len(prompt) : whole.rindex(ANSWER) + len(ANSWER)], REASONING
        # It renders no reasoning, so its tags are all there is to go by.
        if "<|channel|>final" in self.source:
            final = "<|end|><|start|>assistant<|channel|>final<|message|>"
            return f"<|channel|>analysis<|message|>{REASONING}{final}{ANSWER}", REASONING
        for opening, closing in [
            ("<|channel>thought\n", "\n<channel|>"),
            ("[THINK]", "[/THINK]"),
            ("<think>\n", "\n</think>\n\n"),
        ]:
            if closing.strip() in self.source:
                is_open = prompt.rstrip().endswith(opening.strip())
                return ("" if is_open else opening) + REASONING + closing + ANSWER, REASONING
        return ANSWER, ""


def post(url, body):
    try:
        with urllib.request.urlopen(url, json.dumps(body).encode()) as response:
            return response.read().decode()
    except urllib.error.HTTPError as error:
        raise AssertionError(error.read().decode()) from None


def our_prompt(url, name, messages, variables):
    """As a plugin is given it, since /apply-template refuses a text that spells a tag."""
    tracer = {"name": "scripted", "params": {"steps": [], "trace": True}}
    body = {"model": name, "messages": messages, "max_tokens": 0, "plugins": [tracer]}
    body |= (
        variables if "continue_final_message" in variables else {"chat_template_kwargs": variables}
    )
    reply = json.loads(post(f"{url}/v1/chat/completions", body))
    tokens = reply["choices"][0]["events"][0]["data"]["start"]
    return json.loads(post(f"{url}/v1/detokenize", {"model": name, "tokens": tokens}))["text"]


def check_prompt(url, template, messages, variables):
    """Returns how it passed."""
    ours = our_prompt(url, template.name, messages, variables)
    theirs = template.render(messages, **variables)
    texts = [message["content"].split("</think>")[-1].strip() for message in messages]
    if theirs is None or not all(text in theirs for text in texts):
        assert all(text in ours for text in texts), f"a message is lost in {ours!r}"
        return "merged"
    is_left_open = variables.get("enable_thinking") is False and theirs.rstrip().endswith("<think>")
    if is_left_open and ours.removeprefix(theirs).strip() == "</think>":
        return "closed"
    assert ours == theirs, f"\n      ours   {ours!r}\n      theirs {theirs!r}"
    return "equal"


def check_tools(url, template, made):
    """The prompt after these calls. Where the template leaves out a tool or a call, ours has it."""
    messages, variables = calls.history(made), {"tools": calls.TOOLS}
    body = {"messages": messages, "tools": calls.TOOLS}
    ours = json.loads(post(f"{url}/v1/tokenize", body))["text"]
    theirs = template.render(messages, **variables) or ""

    def shows_all(text):
        return "A tool." in text and text.count("Sun") == len(made) and "007" in text

    assert shows_all(ours), f"a tool, a call or a result is lost in {ours!r}"
    if not shows_all(theirs) or theirs.count("now") < ours.count("now"):
        return "tools added"
    assert ours == theirs, f"\n      ours   {ours!r}\n      theirs {theirs!r}"
    return "tools equal"


def check_calls(url, template, spell):
    cases = calls.check_round_trips(
        lambda path, body: post(url + path, body), template, spell, ENDS
    )
    return f"round trip ({', '.join(cases) or 'it renders no call'})"


def ways(url, name, plugins, reasons):
    """For each dialect, whole and streamed, the pairs of reasoning and answer that arrive."""
    common = {"model": name, "messages": [ASK]}
    chat = openai.OpenAI(base_url=f"{url}/v1", api_key="none").chat.completions
    for stream in (False, True):
        body = common | {"plugins": plugins, "thinking": True, "stream": stream}
        lines = post(f"{url}/v1/generate", body).split("\n")
        events = [json.loads(line.removeprefix("data: ")) for line in lines if "{" in line]
        yield "native", [(event["reasoning"], event["answer"]) for event in events]

        extra = {"reasoning_effort": "high", "extra_body": {"plugins": plugins}}
        reply = chat.create(**common, **extra, stream=stream)
        turns = [c.choices[0].delta for c in reply] if stream else [reply.choices[0].message]
        yield "OpenAI", [(getattr(turn, "reasoning_content", ""), turn.content) for turn in turns]

        extra = {"think": reasons or None, "options": {"plugins": plugins}, "stream": stream}
        reply = ollama.Client(url).chat(**common, **extra)
        turns = [part.message for part in (reply if stream else [reply])]
        yield "Ollama's chat", [(turn.thinking or "", turn.content) for turn in turns]
        reply = ollama.Client(url).generate(name, ASK["content"], **extra)
        parts = reply if stream else [reply]
        yield "Ollama's generate", [(part.thinking or "", part.response) for part in parts]


def check_reply(url, template, spell):
    text, reasoning = template.reply()
    plugins = [{"name": "scripted", "params": {"steps": [[token] for token in spell(text)]}}]
    for dialect, pairs in ways(url, template.name, plugins, bool(reasoning)):
        found = ["".join(parts) for parts in zip(*pairs, strict=True)]
        assert found == [reasoning, ANSWER], f"{dialect} made {found!r} of {text!r}"
    return "reply split" if reasoning else "reply whole"


@contextmanager
def serving(file):
    command = ["target/quick/logitbox", "serve", "--model", file, "--listen", "127.0.0.1:0"]
    scripted = "target/guests/wasm32-unknown-unknown/release/scripted.wasm"
    command += ["--threads", "1", "--allow-plugin", scripted]
    with open(file.with_suffix(".log"), "w+") as log:
        server = subprocess.Popen(command, stderr=log)
        try:
            while not (found := re.search(r"listening on (\S+)", Path(log.name).read_text())):
                assert server.poll() is None, Path(log.name).read_text()
                time.sleep(0.05)
            yield found[1]
        finally:
            server.kill()
            server.wait()


def check(path, scratch):
    """Prints a line, and one for each fault. Returns whether there was none."""
    template, file = Template(path), scratch / f"{path.stem}.gguf"
    spell, outcomes, faults = model.write(file, template.source), Counter(), []
    with serving(file) as url:
        checks = {
            name: partial(check_prompt, url, template, *c) for name, c in CONVERSATIONS.items()
        }
        checks["a reply"] = partial(check_reply, url, template, spell)
        plain = [("find.all", {"days": 12, "code": "007", "place": calls.PLACE}), ("now", {})]
        checks["after a call"] = partial(check_tools, url, template, plain[:1])
        checks["after two calls"] = partial(check_tools, url, template, plain)
        checks["calls"] = partial(check_calls, url, template, spell)
        for name, one in checks.items():
            try:
                outcomes[one()] += 1
            except (AssertionError, openai.APIError, ollama.ResponseError) as fault:
                faults.append(f"    {name}: {fault}")
    counts = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items())
    print(f"{'FAILED' if faults else 'ok':6} {template.name}: {counts}", *faults, sep="\n")
    return not faults


def main():
    paths = sorted(Path(sys.argv[1]).glob("*.jinja"))
    assert paths, "the folder has no .jinja file"
    with tempfile.TemporaryDirectory() as scratch:
        passed = [check(path, Path(scratch)) for path in paths]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
