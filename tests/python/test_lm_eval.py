"""lm-eval's `local-completions`, run as its command on tests/data/capitals.jsonl."""

import json
import os
import subprocess
import sys
from pathlib import Path

import httpx

DATA = Path(__file__).parents[1] / "data" / "capitals.jsonl"
TASK = {
    "dataset_path": "json",
    "dataset_kwargs": {"data_files": {"test": str(DATA)}},
    "test_split": "test",
    "doc_to_text": "The capital of {{country}} is",
}
TASKS = {
    "choose": {
        "output_type": "multiple_choice",
        "doc_to_choice": "choices",
        "doc_to_target": "answer",
        "metric_list": [{"metric": "acc"}],
    },
    "write": {
        "output_type": "generate_until",
        "doc_to_target": " {{choices[answer]}}",
        "generation_kwargs": {"until": [".", ","], "max_gen_toks": 6},
        "metric_list": [{"metric": "exact_match"}],
    },
}


def test_its_numbers_are_those_of_the_native_routes(url, tmp_path):
    for name, task in TASKS.items():
        (tmp_path / f"{name}.yaml").write_text(json.dumps(TASK | task | {"task": name}))
    model = f"model=test,base_url={url}/v1/completions,max_length=256"
    command = [sys.executable, "-m", "lm_eval", "--model", "local-completions"]
    command += ["--model_args", model, "--tasks", ",".join(TASKS), "--batch_size", "8"]
    command += ["--include_path", tmp_path, "--output_path", tmp_path, "--log_samples"]
    offline = {"HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    subprocess.run(command, check=True, env=os.environ | offline, cwd=tmp_path)

    def samples(task):
        (file,) = tmp_path.glob(f"*/samples_{task}_*.jsonl")
        found = [json.loads(line) for line in file.read_text().splitlines()]
        assert len(found) == len(DATA.read_text().splitlines())
        return found

    def native(route, **request):
        return httpx.post(f"{url}/v1/{route}", json=request, timeout=300).json()

    for sample in samples("choose"):
        pairs = zip(sample["arguments"].values(), sample["filtered_resps"], strict=True)
        for asked, (likelihood, is_greedy) in pairs:
            context = native("tokenize", prompt=asked["arg_0"])["tokens"]
            whole = native("tokenize", prompt=asked["arg_0"] + asked["arg_1"])["tokens"]
            tokens = native("score", prompt=context, continuation=whole[len(context) :])["tokens"]
            assert float(likelihood) == sum(token["logprob"] for token in tokens)
            assert str(is_greedy) == str(all(token["vocab_rank"] == 1 for token in tokens))

    written = samples("write")
    for sample in written:
        prompt = sample["arguments"]["gen_args_0"]["arg_0"]
        expected = native("generate", prompt=prompt, temperature=0, max_tokens=6, stop=[".", ","])
        assert sample["filtered_resps"] == [expected["text"]]
    assert written[0]["exact_match"] == 1
