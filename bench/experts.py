"""A mixture of experts with random weights, since no small real one can be had."""

import sys
from dataclasses import astuple, dataclass
from pathlib import Path

import gguf
import numpy as np

HEAD, HEADS_IN_GROUP = 64, 4


@dataclass(frozen=True)
class Shape:
    width: int
    layers: int
    experts: int
    experts_used: int


# 650 million weights, of which a token uses a fifth.
LARGE = Shape(width=1024, layers=12, experts=32, experts_used=4)
# It uses all of its experts, so that rounding can't change the choice.
SMALL = Shape(width=256, layers=3, experts=2, experts_used=2)


def write(target: Path, tokenizer_from: Path, shape: Shape) -> None:
    """As Qwen3's, in Q4_0."""
    width, layers, experts, experts_used = astuple(shape)
    inner, shared = width // 2, width // HEADS_IN_GROUP
    writer, random = gguf.GGUFWriter(target, "qwen3moe"), np.random.default_rng(0)
    fields = gguf.GGUFReader(tokenizer_from).fields
    for name in (name for name in fields if name.startswith("tokenizer.ggml.")):
        writer.add_key_value(name, fields[name].contents(), *fields[name].types[:2])
    for key, value in {
        "context_length": 4096,
        "embedding_length": width,
        "block_count": layers,
        "feed_forward_length": inner,
        "expert_feed_forward_length": inner,
        "expert_count": experts,
        "expert_used_count": experts_used,
        "attention.head_count": width // HEAD,
        "attention.head_count_kv": shared // HEAD,
    }.items():
        writer.add_uint32(f"qwen3moe.{key}", value)
    writer.add_layer_norm_rms_eps(1e-6)

    def add(name: str, *sizes: int) -> None:
        values = random.standard_normal(sizes, dtype=np.float32) / np.float32(sizes[-1] ** 0.5)
        if len(sizes) == 1 or name.endswith("gate_inp"):
            writer.add_tensor(f"{name}.weight", values + np.float32(len(sizes) == 1))
            return
        kind = gguf.GGMLQuantizationType.Q4_0
        writer.add_tensor(f"{name}.weight", gguf.quantize(values, kind), raw_dtype=kind)

    add("token_embd", len(fields["tokenizer.ggml.tokens"].data), width)
    add("output_norm", width)
    for layer in range(layers):
        shapes: dict[str, tuple[int, ...]] = {}
        shapes |= dict.fromkeys(["attn_norm", "ffn_norm"], (width,))
        shapes |= dict.fromkeys(["attn_q_norm", "attn_k_norm"], (HEAD,))
        shapes |= dict.fromkeys(["attn_q", "attn_output"], (width, width))
        shapes |= dict.fromkeys(["attn_k", "attn_v"], (shared, width))
        shapes |= dict.fromkeys(["ffn_gate_exps", "ffn_up_exps"], (experts, inner, width))
        shapes |= {"ffn_down_exps": (experts, width, inner), "ffn_gate_inp": (experts, width)}
        for name, sizes in shapes.items():
            add(f"blk.{layer}.{name}", *sizes)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    write(Path(sys.argv[1]), Path(sys.argv[2]), SMALL)
