//! A tiny Llama checkpoint with random weights, as Transformers would save it.

use std::collections::BTreeMap;
use std::path::Path;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use safetensors::Dtype;
use safetensors::tensor::TensorView;

use super::{Value, json, with};

pub type Files = BTreeMap<String, Vec<u8>>;

const WIDTH: usize = 128;

/// In two shards, with a SentencePiece-style tokenizer. `config` adds to config.json.
pub fn files(config: Value) -> Files {
    let special = ["<unk>", "<s>", "</s>"].map(String::from);
    let bytes = (0..=255).map(|byte| format!("<0x{byte:02X}>"));
    let words = ["▁", "a", "b", "▁a", "ab"].map(String::from);
    let spellings: Vec<_> = special.iter().cloned().chain(bytes).chain(words).collect();
    let vocab: BTreeMap<_, _> = spellings.iter().zip(0..).collect();
    let added = special
        .iter()
        .zip(0..)
        .map(|(text, id)| json!({"id": id, "content": text, "special": true}));
    let tokenizer = json!({
        "added_tokens": added.collect::<Vec<_>>(),
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false},
        "post_processor": {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}]},
        "model": {"type": "BPE", "byte_fallback": true, "unk_token": "<unk>", "vocab": vocab, "merges": [["a", "b"], ["▁", "a"]]},
    });
    let base = json!({
        "model_type": "llama", "vocab_size": spellings.len(), "hidden_size": WIDTH, "intermediate_size": WIDTH,
        "num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1, "max_position_embeddings": 512,
        "rms_norm_eps": 1e-5, "bos_token_id": 1, "eos_token_id": 2,
    });
    let outer = [
        ("model.embed_tokens", vec![spellings.len(), WIDTH]),
        ("model.norm", vec![WIDTH]),
        ("lm_head", vec![spellings.len(), WIDTH]),
    ];
    let layer = [
        ("input_layernorm", vec![WIDTH]),
        ("post_attention_layernorm", vec![WIDTH]),
        ("self_attn.q_proj", vec![WIDTH, WIDTH]),
        ("self_attn.k_proj", vec![WIDTH / 2, WIDTH]),
        ("self_attn.v_proj", vec![WIDTH / 2, WIDTH]),
        ("self_attn.o_proj", vec![WIDTH, WIDTH]),
        ("mlp.gate_proj", vec![WIDTH, WIDTH]),
        ("mlp.up_proj", vec![WIDTH, WIDTH]),
        ("mlp.down_proj", vec![WIDTH, WIDTH]),
    ];
    let files = [
        ("config.json", with(base, config).to_string().into_bytes()),
        ("tokenizer.json", tokenizer.to_string().into_bytes()),
        ("chat_template.jinja", b"{% for m in messages %}\n{{ m.content }}\n{% endfor %}".to_vec()),
        ("model-00001-of-00002.safetensors", shard("", &outer)),
        ("model-00002-of-00002.safetensors", shard("model.layers.0.", &layer)),
    ];
    files.map(|(name, bytes)| (name.to_owned(), bytes)).into()
}

pub fn save(files: &Files, folder: &Path) {
    std::fs::create_dir_all(folder).unwrap();
    for (name, bytes) in files {
        std::fs::write(folder.join(name), bytes).unwrap();
    }
}

fn shard(prefix: &str, shapes: &[(&str, Vec<usize>)]) -> Vec<u8> {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let mut data = |shape: &[usize]| -> Vec<u8> {
        let centre = if shape.len() == 1 { 1.0 } else { 0.0 };
        let values =
            (0..shape.iter().product()).map(|_| centre + random.random_range(-0.25..0.25f32));
        values.flat_map(f32::to_le_bytes).collect()
    };
    let data: Vec<_> = shapes.iter().map(|(_, shape)| data(shape)).collect();
    let views = shapes.iter().zip(&data).map(|((name, shape), bytes)| {
        (
            format!("{prefix}{name}.weight"),
            TensorView::new(Dtype::F32, shape.clone(), bytes).unwrap(),
        )
    });
    safetensors::serialize(views, None).unwrap()
}
