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
    let by_ids = server.post_to("/embedding", &json!({"content": ids})).ok();
    assert_eq!(by_ids, json!([{"index": 0, "embedding": batch[..1]}]));
    // As LangChain sends OpenAI's ids.
    for input in [json!([ids]), ids] {
        let advice = ["check_embedding_ctx_length=False", "/embedding"];
        server.ask("embeddings", &json!({"input": input})).error(400, "invalid_request", &advice);
    }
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
fn only_ollamas_route_cuts_a_text_unasked_and_an_encoder_generates_nothing() {
    let file = tiny_model::write_encoder(1);
    let server = Server::with_model(file.path(), "");
    let long = json!({"input": "a ".repeat(100)});
    server.ask("embeddings", &long).error(400, "context_length_exceeded", &["102", "64"]);
    let whole = json!({"input": ["a", long["input"]], "truncate": false});
    let refused = server.post_to("/api/embed", &whole);
    assert!(refused.status == 400 && refused.body.contains("input[1]: "), "{refused:?}");
    let cut = server.post_to("/api/embed", &long).ok();
    assert_eq!(
        cut["embeddings"],
        json!(embed(&server, json!({"input": "a ".repeat(ENCODER_WINDOW - 2)})))
    );
    assert_eq!(server.post_to("/api/show", &json!({})).ok()["capabilities"], json!(["embedding"]));
    for route in ["generate", "completions", "logits"] {
        server.ask(route, &json!({"prompt": "a"})).error(400, "invalid_request", &["embeddings"]);
    }
}

#[test]
fn llama_servers_route_has_its_shape_and_its_norms() {
    let file = tiny_model::write_encoder(1);
    let servers =
        [Server::with_model(file.path(), ""), peer::llama_server(file.path(), &["--embeddings"])];
    for extra in [
        json!({}),
        json!({"embd_normalize": -1}),
        json!({"embd_normalize": 0}),
        json!({"embd_normalize": 1}),
    ] {
        let request = with(json!({"content": TEXTS[0]}), extra);
        let [ours, theirs] = servers.each_ref().map(|server| {
            let mut reply = server.post_to("/embedding", &request).ok();
            let vectors: Vec<Vec<f64>> =
                serde_json::from_value(reply[0]["embedding"].take()).unwrap();
            assert_eq!(reply, json!([{"index": 0, "embedding": null}]));
            vectors.concat()
        });
        assert_near(&ours, &theirs, dot(&theirs, &theirs).sqrt() / 500.0);
    }
}

#[test]
fn a_text_embeds_the_same_wherever_it_stands_in_a_batch() {
    let server = Server::with_model(&pulled(MINILM), "");
    let texts =
        Vec::from_iter((0..90).map(|n| format!("{n} {}", "cats and dogs ".repeat(n % 7 * n / 12))));
    let batch = embed(&server, json!({"input": texts}));
    for (text, in_batch) in texts.iter().zip(&batch).step_by(4) {
        assert_near(&embed(&server, json!({"input": text}))[0], in_batch, 3e-4);
    }
}

#[test]
fn langchain_ingests_a_batch_with_a_long_text_and_finds_the_right_document() {
    let server = Server::with_model(&pulled(MINILM), "");
    let mut python = std::process::Command::new(repository().join("target/python/bin/python"));
    python.arg(repository().join("tests/python/langchain_search.py"));
    let found = succeeds(python.env("OLLAMA_HOST", &server.address).env("no_proxy", "127.0.0.1"));
    assert_eq!(found, "Paris is the capital of France.\nBees make honey.\n");
}
