//! `/v1/rerank`, with a real cross-encoder. `scripts/compare-transformers --record` wrote its scores.

use crate::support::*;

const CROSS_ENCODER: &str = "cross-encoder/ms-marco-MiniLM-L6-v2";

#[test]
fn scores_are_sentence_transformers_own_in_llama_servers_shapes() {
    let recorded: Value = include_str!("../data/imports.json").parse().unwrap();
    let (case, file) = (&recorded["reranking"], pulled(CROSS_ENCODER));
    let (ours, theirs) =
        (Server::with_model(&file, ""), peer::llama_server(&file, &["--reranking"]));
    let request = json!({"model": "test", "query": case["query"], "documents": case["documents"]});
    let results = ours.ask("rerank", &request).ok()["results"].take();
    let mut expected =
        Vec::from_iter(case["scores"].as_array().unwrap().iter().flat_map(Value::as_f64).zip(0..));
    expected.sort_by(|a, b| b.0.total_cmp(&a.0));
    let (scores, order): (Vec<_>, Vec<u32>) = expected.into_iter().unzip();
    assert_eq!(column(&results, "index"), order);
    assert_near(&numbers(&results, "relevance_score"), &scores, 0.02);

    // llama-server gives every token the query's type, so only its shapes are the measure.
    fn without_fractions(value: &Value) -> Value {
        match value {
            Value::Array(list) => list.iter().map(without_fractions).collect(),
            Value::Object(map) => {
                map.iter().map(|(key, value)| (key.clone(), without_fractions(value))).collect()
            }
            _ if value.is_f64() => Value::Null,
            _ => value.clone(),
        }
    }
    let texts = json!({"query": case["query"], "texts": case["documents"], "return_text": true});
    for request in [request, texts].map(|request| with(request, json!({"top_n": 1}))) {
        let [ours, theirs] = [&ours, &theirs].map(|server| {
            let mut reply = without_fractions(&server.post_to("/rerank", &request).ok());
            let usage = reply.get_mut("usage").and_then(Value::as_object_mut);
            usage
                .into_iter()
                .flat_map(|usage| usage.values_mut())
                .for_each(|count| drop(count.take()));
            reply
        });
        assert_eq!(ours, theirs);
    }

    let long = json!({"query": "a", "documents": ["b", "c ".repeat(600)]});
    let refused = ours.ask("rerank", &long);
    assert!(refused.status == 400 && refused.body.contains("documents[1]: "), "{refused:?}");
    let cut = ours.ask("rerank", &with(long, json!({"truncate": true}))).ok();
    assert_eq!(cut["usage"]["prompt_tokens"], 5 + 512);
    ours.ask("embeddings", &json!({"input": "a"})).error(400, "invalid_request", &["embeddings"]);
}

#[test]
fn an_encoder_takes_any_window() {
    let server = Server::with_model(&pulled(CROSS_ENCODER), "context = 300");
    let request = json!({"query": "a", "documents": ["b", "c ".repeat(600)], "truncate": true});
    assert_eq!(server.ask("rerank", &request).ok()["usage"]["prompt_tokens"], 5 + 300);

    // The same file, pooled by the mean.
    let (mut bytes, key) = (std::fs::read(pulled(CROSS_ENCODER)).unwrap(), b"pooling_type");
    let place = bytes.windows(key.len()).position(|found| found == key).unwrap() + key.len() + 4;
    bytes[place] = 1;
    let file = tempfile::NamedTempFile::with_suffix(".gguf").unwrap();
    std::fs::write(&file, bytes).unwrap();
    let server = Server::with_model(file.path(), "context = 300");
    let reply = server.post_to("/api/embed", &json!({"input": "c ".repeat(600)})).ok();
    assert_eq!(reply["prompt_eval_count"], 300);
}

#[test]
fn another_kind_of_model_ranks_nothing() {
    for file in [tiny_model::write_encoder(1), tiny_model::write(tiny_model::Kind::Plain)] {
        let refused = Server::with_model(file.path(), "")
            .ask("rerank", &json!({"query": "a", "documents": ["b"]}));
        assert!(refused.status == 400 && refused.body.contains("cross-encoder"), "{refused:?}");
    }
}
