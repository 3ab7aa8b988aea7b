"""The model in Transformers, at float32."""

from contextlib import contextmanager

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from bench.servers import END_TOKENS


@contextmanager
def hooked(modules, hook):
    handles = [module.register_forward_hook(hook) for module in modules]
    try:
        yield
    finally:
        for handle in handles:
            handle.remove()


class Reference:
    def __init__(self, name):
        torch.set_num_threads(1)
        torch.set_grad_enabled(False)
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.model = AutoModelForCausalLM.from_pretrained(name, torch_dtype=torch.float32)
        self.blocks = list(self.model.model.layers)

    def ids(self, request):
        if "prompt" in request:
            return self.tokenizer.encode(request["prompt"])
        return self.tokenizer.apply_chat_template(request["messages"], add_generation_prompt=True)

    def generate(self, request, **options):
        """The generated tokens of each sequence, and Transformers' whole output."""
        ids = torch.tensor([self.ids(request)])
        output = self.model.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            do_sample=False,
            max_new_tokens=request["max_tokens"],
            eos_token_id=END_TOKENS,
            output_scores=True,
            return_dict_in_generate=True,
            **options,
        )
        return [until_end(own) for own in output.sequences[:, ids.shape[1] :].tolist()], output

    def greedy(self, request, **options):
        """The tokens, and the scores that each was chosen from."""
        [tokens], output = self.generate(request, **options)
        return tokens, torch.cat(output.scores).numpy()

    def logprob(self, request, tokens):
        logits = self.model(torch.tensor([self.ids(request) + tokens[:-1]])).logits[0]
        return logits[-len(tokens) :].log_softmax(-1)[range(len(tokens)), tokens].sum().item()

    @contextmanager
    def watching(self):
        """Each block's output at the newest position. `output_hidden_states` norms the last one."""
        states = [None] * len(self.blocks)

        def keep(block, _input, output):
            states[self.blocks.index(block)] = output[0, -1]

        with hooked(self.blocks, keep):
            yield states

    def states(self, prompt):
        with self.watching() as states:
            self.model.model(torch.tensor([self.tokenizer.encode(prompt)]))
        return torch.stack(states)

    def head(self, states):
        return self.model.lm_head(self.model.model.norm(states))


def until_end(tokens):
    ends = [at for at, token in enumerate(tokens) if token in END_TOKENS]
    return tokens[: ends[0] + 1] if ends else tokens
