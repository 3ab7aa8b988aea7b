//! Embeddings, with llama-server as the judge.

use crate::support::tiny_model::{self, ENCODER_WINDOW};
use crate::support::*;

const TEXTS: [&str; 3] = ["the cat sat on the mat", "a", "stock prices fell"];

fn vectors(list: Vec<Value>) -> Vec<Vec<f64>> {
    serde_json::from_value(list.into()).unwrap()
}

fn embed(server: &Server, request: Value) -> Vec<Vec<f64>> {
    vectors(column(&server.ask("embeddings", &request).ok()["data"], "embedding"))
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[track_caller]
fn assert_agree(ours: &Server, theirs: &Server) {
    let ours = embed(ours, json!({"input": TEXTS}));
    // With a cache per slot, llama-server pools only a part of each text in a batch.
    let theirs = TEXTS.map(|text| embed(theirs, json!({"input": text})).remove(0));
    for (our, their) in ours.iter().zip(&theirs) {
        assert_near(&[dot(our, our), dot(our, their)], &[1.0, 1.0], 1e-3);
    }
    assert!(dot(&ours[0], &theirs[1]) < 0.998, "any two texts would pass");
}

#[test]
fn a_model_without_pooling_gives_the_mean() {
    let server = Server::start();
    assert_agree(
        &server,
        &peer::llama_server(
            model_file(),
            &["--embeddings", "--pooling", "mean", "--ctx-size", "512"],
        ),
    );
    let batch = embed(&server, json!({"input": TEXTS}));
    let ids = server.ask("tokenize", &json!({"prompt": TEXTS[0]})).ok()["tokens"].take();
    assert_eq!(embed(&server, json!({"input": ids})), batch[..1]);
    let ollama = server.post_to("/api/embed", &json!({"input": TEXTS})).ok();
    assert_eq!((&ollama["embeddings"], &ollama["prompt_eval_count"]), (&json!(batch), &json!(10)));

    let short = &embed(&server, json!({"input": TEXTS[0], "dimensions": 8}))[0];
    let scale = dot(&batch[0][..8], &batch[0][..8]).sqrt();
    assert_near(short, &Vec::from_iter(batch[0][..8].iter().map(|x| x / scale)), 1e-6);
    server.ask("embeddings", &json!({"input": "a", "dimensions": 577})).error(
        400,
        "invalid_request",
        &["576"],
    );
    server.ask("embeddings", &json!({"input": ["a", ""]})).error(
        400,
        "invalid_request",
        &["input", "empty"],
    );
}

#[test]
fn an_encoder_uses_its_own_pooling() {
    for pooling in [1, 2] {
        let file = tiny_model::write_encoder(pooling);
        let theirs = peer::llama_server(file.path(), &["--embeddings"]);
        assert_agree(&Server::with_model(file.path(), ""), &theirs);
    }
}

#[test]
fn an_encoder_cuts_a_text_only_when_asked_and_generates_nothing() {
    let file = tiny_model::write_encoder(1);
    let server = Server::with_model(file.path(), "");
    let long = json!({"input": "a ".repeat(100)});
    server.ask("embeddings", &long).error(400, "context_length_exceeded", &["102", "64"]);
    assert_eq!(server.post_to("/api/embed", &long).status, 400);
    let cut = server.post_to("/api/embed", &with(long, json!({"truncate": true}))).ok();
    assert_eq!(
        cut["embeddings"],
        json!(embed(&server, json!({"input": "a ".repeat(ENCODER_WINDOW - 2)})))
    );
    assert_eq!(server.post_to("/api/show", &json!({})).ok()["capabilities"], json!(["embedding"]));
    for route in ["generate", "completions", "logits"] {
        server.ask(route, &json!({"prompt": "a"})).error(400, "invalid_request", &["embeddings"]);
    }
}
