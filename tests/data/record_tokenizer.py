"""Records how SmolLM2's own tokenizer.json splits the samples, in tokenized.json.

Usage: pip install "tokenizers==0.22.*" && python record_tokenizer.py
"""

import json
from pathlib import Path

from tokenizers import Tokenizer

SAMPLES = [
    "The capital of France is Paris.",
    'fn main() {\n    let x: Vec<u8> = vec![0x1F, 255];\n\tprintln!("{x:?}"); // ok\r\n}\n',
    "def f(n):\n    return n**2 + 1_000_000 if n >= 3.14e-5 else None\n\n\n",
    "Déjà vu: naïve façade, Ångström, Łódź, ﬁ, é, ß and ΟΔΟΣ.",
    "😀 👩‍👩‍👧‍👦 🇫🇷 ✅🎉",
    "日本語のテキスト、中文，한국어, русский, עברית, العربية, हिन्दी",
    "12345 3.14159 2026-12-25 1,000,000 ١٢٣ ½ x²",
    "  two spaces   three \n\n newline I'm they'LL can't ",
    "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n",
    "a\u0000b\u00a0c\u200bd\ufeffe",
]


def main() -> None:
    tokenizer = Tokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    rows = [{"text": text, "ids": tokenizer.encode(text).ids} for text in SAMPLES]
    lines = ",\n".join(json.dumps(row) for row in rows)
    Path(__file__).with_name("tokenized.json").write_text(f"[\n{lines}\n]\n")


if __name__ == "__main__":
    main()
