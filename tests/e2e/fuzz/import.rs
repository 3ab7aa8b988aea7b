use super::*;

const SHARD: &str = "model-00001-of-00002.safetensors";

fn mutate_json(bytes: &[u8], random: &mut Random) -> Vec<u8> {
    let mut value = serde_json::from_slice(bytes).unwrap();
    for _ in 0..random.random_range(1..3) {
        mutate(&mut value, random);
    }
    value.to_string().into_bytes()
}

#[test]
fn a_checkpoint_runs_or_is_refused_with_a_reason() {
    let mut whole =
        checkpoint::files(json!({"head_dim": 64, "rope_theta": 1e4, "tie_word_embeddings": false}));
    let settings =
        json!({"add_bos_token": true, "bos_token": {"content": "<s>"}, "eos_token": "</s>"});
    whole.insert("tokenizer_config.json".into(), settings.to_string().into());
    whole.insert("generation_config.json".into(), json!({"eos_token_id": [2]}).to_string().into());
    let names = [
        "config.json",
        "tokenizer.json",
        "tokenizer.json",
        "tokenizer_config.json",
        "generation_config.json",
        SHARD,
    ];
    let mut accepted = 0;
    for mut random in rounds(150) {
        let (mut files, name) = (whole.clone(), *names.choose(&mut random).unwrap());
        let bytes = files.get_mut(name).unwrap();
        let changed = if name == SHARD {
            let end = 8 + u64::from_le_bytes(*bytes.first_chunk().unwrap()) as usize;
            let header = mutate_json(&bytes[8..end], &mut random);
            *bytes = [&(header.len() as u64).to_le_bytes(), &header[..], &bytes[end..]].concat();
            header
        } else {
            *bytes = mutate_json(bytes, &mut random);
            bytes.clone()
        };
        let folder = tempfile::tempdir().unwrap();
        checkpoint::save(&files, &folder.path().join("model"));
        let mut run = logitbox();
        run.env("LOGITBOX_HOME", folder.path()).args([
            "run",
            "--threads",
            "1",
            "--max-tokens",
            "2",
            "ab é",
        ]);
        let output = run.arg("--model").arg(folder.path().join("model")).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        let is_clean = matches!(output.status.code(), Some(0 | 1)) && !said.contains("panicked");
        assert!(
            is_clean,
            "{}: {said}\n{name}: {}",
            output.status,
            String::from_utf8_lossy(&changed)
        );
        accepted += usize::from(output.status.success());
    }
    assert!(accepted > 10, "only {accepted} got past the parser");
}
