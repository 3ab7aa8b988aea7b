//! Each architecture and type of the import. `scripts/compare-transformers --record` wrote the
//! expected values, and the tiny checkpoints.

use std::path::Path;

use logitbox_engine::Query;
use logitbox_models::Card;

use crate::support::machine::Machine;
use crate::support::*;

fn recorded(name: &str) -> Value {
    include_str!("../data/imports.json").parse::<Value>().unwrap()[name].take()
}

fn logits(file: &Path, text: &str) -> (Vec<u32>, Vec<f64>) {
    let engine = load(file);
    let tokens = engine.tokenizer().tokenize(text).unwrap();
    let logits = engine.logits(&Query::new(tokens.clone()), None).unwrap().wait().unwrap().value;
    (tokens, logits.into_iter().map(f64::from).collect())
}

#[track_caller]
fn assert_agrees(file: &Path, case: &Value, tolerance: f64) {
    let (tokens, logits) = logits(file, case["text"].as_str().unwrap());
    assert_eq!(json!(tokens), case["tokens"]);
    let ours = Vec::from_iter(numbers(&case["logits"], "id").iter().map(|&id| logits[id as usize]));
    assert_near(&ours, &numbers(&case["logits"], "logit"), tolerance);
}

#[test]
fn tiny_checkpoints_of_qwen_and_smollm3_give_transformers_logits() {
    for name in ["qwen2", "qwen3", "smollm3"] {
        let folder = repository().join("tests/data/checkpoints").join(name);
        assert_agrees(&pulled(format!("{}:F32", folder.display())), &recorded(name), 0.02);
    }
}

#[test]
fn distilgpt2_gives_transformers_logits() {
    assert_agrees(&pulled("distilbert/distilgpt2:F16"), &recorded("distilgpt2"), 0.1);
}

#[test]
fn minilm_gives_the_embeddings_of_sentence_transformers() {
    let (server, cases) = (Server::with_model(&pulled(MINILM), ""), recorded("embeddings"));
    let text = |case: &Value| {
        case["text"].as_str().unwrap().repeat(case["times"].as_u64().unwrap() as usize)
    };
    let texts = Vec::from_iter(cases.as_array().unwrap().iter().map(text));
    let reply = server.post_to("/api/embed", &json!({"input": texts})).ok();
    let ours: Vec<Vec<f64>> = serde_json::from_value(reply["embeddings"].clone()).unwrap();
    assert_eq!(ours.len(), 3);
    for (ours, expected) in ours.iter().zip(column(&cases, "first_64")) {
        let expected: Vec<f64> = serde_json::from_value(expected).unwrap();
        assert_near(&ours[..64], &expected, 0.0005);
    }
}

#[test]
fn a_tag_on_safetensors_names_the_type() {
    let machine = Machine::new(checkpoint::files(json!({})));
    let pull = |tag| succeeds(&mut machine.pull(format!("test/model:{tag}"))).trim().to_owned();
    let (exact, mut larger) = (logits(pull("F32").as_ref(), "ab a").1, u64::MAX);
    for (tag, tolerance) in [("F16", 0.02), ("Q8_0", 0.3), ("Q4_K_M", 1.5)] {
        let file = pull(tag);
        let card = Card::read(file.as_ref()).unwrap();
        assert!(card.quantisation == tag && card.bytes < larger, "{card:?}");
        larger = card.bytes;
        assert_near(&logits(file.as_ref(), "ab a").1, &exact, tolerance);
    }
    fails(&mut machine.pull("test/model:IQ1_S"), &["IQ1_S", "Q4_K_M"]);
}

#[test]
fn a_tied_checkpoint_keeps_a_head_of_its_own() {
    let [tied, untied] = [true, false].map(|is_tied| {
        let machine = Machine::new(checkpoint::files(json!({"tie_word_embeddings": is_tied})));
        logits(succeeds(&mut machine.pull("test/model")).trim().as_ref(), "ab a").1
    });
    assert_eq!(tied, untied);
}

#[test]
fn a_step_or_a_pooling_that_would_be_skipped_is_refused() {
    let module = |class| json!({"type": format!("sentence_transformers.models.{class}")});
    for (last, mode, reason) in
        [("Dense", "mean_tokens", "Dense"), ("Normalize", "max_tokens", "max_tokens")]
    {
        let mut files = checkpoint::files(json!({}));
        files.insert(
            "modules.json".into(),
            json!(["Transformer", "Pooling", last].map(module)).to_string().into(),
        );
        files.insert(
            "1_Pooling/config.json".into(),
            json!({format!("pooling_mode_{mode}"): true}).to_string().into(),
        );
        fails(&mut Machine::new(files).pull("test/model"), &["cannot import", reason]);
    }
}
