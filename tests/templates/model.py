"""A tiny model with random weights, whose vocabulary has a token for each tag of a template."""

import re

import gguf
import numpy as np

BOS, EOS = "<s>", "</s>"
WIDTH = 32

# As in the real vocabularies: these are added tokens, and other words in angle brackets are text.
ADDED = ["<think>", "</think>", "<tool_call>", "</tool_call>"]
CONTROL = re.compile(r"<\|\"\|>|<[|｜][^\s<>'\"]+>|<[^\s<>'\"]+\|>|<\w+_of_turn>|\[/?[A-Z_]+\]")


def write(path, template):
    """Returns the function that spells a text in the model's tokens."""
    kinds = {"<unk>": gguf.TokenType.UNKNOWN}
    kinds |= dict.fromkeys([BOS, EOS, *CONTROL.findall(template)], gguf.TokenType.CONTROL)
    # gpt-oss's `<|end|>` ends no reply only where llama.cpp finds these two beside it.
    if "<|channel|>" in kinds:
        kinds |= dict.fromkeys(["<|return|>", "<|call|>"], gguf.TokenType.CONTROL)
    kinds |= {tag: gguf.TokenType.USER_DEFINED for tag in ADDED if tag in template}
    tags = list(kinds)
    kinds |= {f"<0x{byte:02X}>": gguf.TokenType.BYTE for byte in range(256)}
    kinds["▁"] = gguf.TokenType.NORMAL

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(4096)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_block_count(1)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(list(kinds))
    writer.add_token_types(list(kinds.values()))
    writer.add_token_scores([0.0] * len(kinds))
    writer.add_add_bos_token(False)
    writer.add_add_space_prefix(False)
    writer.add_chat_template(template)
    shapes = {"token_embd": (len(kinds), WIDTH)}
    shapes |= dict.fromkeys(["output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"], (WIDTH,))
    for name in ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]:
        shapes[f"blk.0.{name}"] = (WIDTH, WIDTH)
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        writer.add_tensor(f"{name}.weight", random.uniform(-0.2, 0.2, shape).astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    def spell(text):
        tokens = []
        for part in re.split(f"({'|'.join(map(re.escape, tags))})", text):
            is_tag = part in tags
            tokens += [tags.index(part)] if is_tag else [len(tags) + b for b in part.encode()]
        return tokens

    return spell
