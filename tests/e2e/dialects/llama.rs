use super::route::*;
use crate::support::*;

/// What llama-server shows of features that aren't here.
const LEFT_OUT: &[&str] = &[
    "chat_format",
    "chat_template_caps",
    "cors_proxy_enabled",
    "generation_prompt",
    "media_marker",
    "reasoning_format",
    "reasoning_in_content",
    "speculative.types",
    "ui",
    "ui_settings",
    "webui",
    "webui_settings",
];

/// Adds each place where `ours` lacks what `theirs` has, or has another type.
fn compare(place: &str, ours: &Value, theirs: &Value, differences: &mut Vec<String>) {
    match (ours, theirs) {
        (Value::Object(ours), Value::Object(theirs)) => {
            for (name, theirs) in
                theirs.iter().filter(|(name, _)| !LEFT_OUT.contains(&name.as_str()))
            {
                compare(
                    &format!("{place}.{name}"),
                    ours.get(name).unwrap_or(&json!(null)),
                    theirs,
                    differences,
                );
            }
        }
        (Value::Array(ours), Value::Array(theirs)) if ours.is_empty() == theirs.is_empty() => {
            for (ours, theirs) in ours.iter().zip(theirs) {
                compare(&format!("{place}[]"), ours, theirs, differences);
            }
        }
        (Value::Array(_), Value::Array(_)) => {
            differences.push(format!("{place}: only one is empty"))
        }
        _ if std::mem::discriminant(ours) == std::mem::discriminant(theirs) => {}
        _ => differences.push(format!("{place}: {ours} is not like {theirs}")),
    }
}

#[test]
fn replies_have_llama_servers_shapes() {
    let (ours, theirs) = (
        Server::configured("context = 256"),
        peer::llama_server(model_file(), &["--ctx-size", "512"]),
    );
    let mut differences = Vec::new();
    let both =
        |path: &str, request: &Value| [&ours, &theirs].map(|server| server.post_to(path, request));
    let messages =
        json!([{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Well,"}]);
    for (path, request, same) in [
        ("/tokenize", json!({"content": "Déjà 😀<|im_end|>", "with_pieces": true}), "tokens"),
        ("/tokenize", json!({"content": "a<|im_end|>", "parse_special": false}), "tokens"),
        ("/tokenize", json!({}), "tokens"),
        ("/detokenize", json!({"tokens": [1, 500, 2]}), "content"),
        ("/apply-template", OpenAiChat.context("Hi"), "prompt"),
        ("/apply-template", json!({"messages": messages}), "prompt"),
    ] {
        let [our, their] = both(path, &request).map(|response| response.ok());
        assert_eq!(our[same], their[same], "{request}");
        compare(path, &our, &their, &mut differences);
    }
    let base = json!({"prompt": FRANCE, "n_predict": 2, "temperature": 0});
    for extra in [
        json!({}),
        json!({"n_probs": 2, "return_tokens": true, "stop": ["aris"]}),
        json!({"prompt": [FRANCE, "One, two,"]}),
        json!({"prompt": [504, " capital of", 4649, " is"]}),
        json!({"n_cmpl": 2}),
    ] {
        let [our, their] =
            both("/completion", &with(base.clone(), extra)).map(|response| response.ok());
        for same in [
            "content",
            "stop_type",
            "stopping_word",
            "tokens_evaluated",
            "tokens_predicted",
            "prompt",
        ] {
            assert_eq!((&our[same], &our[0][same]), (&their[same], &their[0][same]), "{same}");
        }
        compare("/completion", &our, &their, &mut differences);
    }
    let [our, their] =
        both("/completion", &with(base, json!({"stream": true, "n_probs": 1}))).map(|r| r.events());
    compare(
        "stream",
        &json!([our[0], our.last()]),
        &json!([their[0], their.last()]),
        &mut differences,
    );
    for (path, body) in [
        ("/completion", json!({"prompt": vec![500; 300]})),
        ("/completion", json!({"prompt": [999999]})),
    ] {
        let [our, their] =
            both(path, &body).map(|response| response.body.parse::<Value>().unwrap());
        assert_eq!(
            (&our["error"]["code"], &our["error"]["type"]),
            (&their["error"]["code"], &their["error"]["type"])
        );
        compare("error", &our, &their, &mut differences);
    }
    compare("/props", &ours.get("/props"), &theirs.get("/props"), &mut differences);
    let [our, their] =
        [&ours, &theirs].map(|server| server.get("/v1/models")["data"][0]["meta"].take());
    for same in ["vocab_type", "n_vocab", "n_ctx", "n_ctx_train", "n_embd", "n_params"] {
        assert_eq!(our[same], their[same], "{same}");
    }
    assert!(differences.is_empty(), "{differences:#?}");
}

/// R's LLMR scores a text one token at a time, by forcing each with a bias.
#[test]
fn llmrs_calls_give_the_logprobs_of_score() {
    let server = Server::configured("context = 256");
    let meta = server.get("/v1/models")["data"][0]["meta"].take();
    assert_eq!((&meta["n_vocab"], &meta["n_ctx"]), (&json!(49152), &json!(256)));
    let (question, answer) =
        (OpenAiChat.context("Where is the Louvre?"), "In Paris 😀, naturally.");
    let prompt = server.post_to("/apply-template", &question).ok()["prompt"].take();
    let ids = |text: Value| {
        column(
            &server.post_to("/tokenize", &json!({"content": text, "with_pieces": true})).ok()["tokens"],
            "id",
        )
    };
    let (mut context, mut logprobs) = (ids(prompt), Vec::new());
    for id in ids(json!(answer)) {
        let request = json!({"prompt": context, "n_predict": 1, "logit_bias": [[id, 1000]], "n_probs": 5, "cache_prompt": true});
        let entry =
            server.post_to("/completion", &request).ok()["completion_probabilities"][0].take();
        assert_eq!((&entry["id"], entry["top_logprobs"].as_array().unwrap().len()), (&id, 5));
        logprobs.push(entry["logprob"].clone());
        context.push(id);
    }
    let scored = server.ask("score", &with(question, json!({"continuation": answer}))).ok();
    assert_eq!(logprobs, column(&scored["tokens"], "logprob"));
}
