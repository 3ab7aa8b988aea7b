use super::route::*;
use crate::support::*;

#[test]
fn echo_has_an_entry_for_each_token_with_the_logprob_of_score() {
    let server = Server::start();
    let ids =
        server.ask("tokenize", &json!({"prompt": "Déjà vu 😀 in Paris"})).ok()["tokens"].take();
    let ids = ids.as_array().unwrap();
    let scored = server.ask("score", &json!({"prompt": ids[..1], "continuation": ids[1..]})).ok();
    let expected = [vec![Value::Null], column(&scored["tokens"], "logprob")].concat();
    // The second time, the prompt is cached.
    for max_tokens in [1, 1, 0] {
        let request = json!({"prompt": ids, "echo": true, "logprobs": 1, "max_tokens": max_tokens});
        let choice = server.ask("completions", &request).ok()["choices"][0].take();
        let list = |name: &str| choice["logprobs"][name].as_array().unwrap();
        for name in ["tokens", "token_logprobs", "top_logprobs", "text_offset"] {
            assert_eq!(list(name).len(), ids.len() + max_tokens, "{name}");
        }
        assert_eq!(list("token_logprobs")[..ids.len()], expected);
        assert!(
            list("top_logprobs")[0].is_null()
                && list("top_logprobs")[1..].iter().all(Value::is_object)
        );
        assert!(choice["text"].as_str().unwrap().starts_with("Déjà vu 😀 in Paris"));
        assert_eq!(
            (&list("tokens")[ids.len() - 1], &list("text_offset")[ids.len() - 1]),
            (&json!(" Paris"), &json!(12))
        );
    }
}

#[test]
fn a_scored_prompt_must_leave_room_for_the_generated_entry() {
    let server = Server::configured("context = 16");
    let request = json!({"prompt": vec![500; 16], "echo": true, "logprobs": 1, "max_tokens": 1});
    OpenAiText.refuses(&server, &request, 400, &["17", "16"]);
    server.ask("completions", &with(request, json!({"max_tokens": 0}))).ok();
}

#[test]
fn a_batch_larger_than_the_queue_gives_each_prompt_its_own_samples() {
    let server = Server::configured("parallel = 4\nqueue = 0");
    let prompts: Vec<_> = (0..6).map(|number| format!("Chapter {number}:")).collect();
    let request = json!({"prompt": prompts, "n": 2, "seed": 5, "max_tokens": 3});
    let reply = server.ask("completions", &request).ok();
    let alone = prompts.iter().flat_map(|prompt| {
        column(
            &server.generate(&with(request.clone(), json!({"prompt": prompt})))["results"],
            "text",
        )
    });
    let texts = column(&reply["choices"], "text");
    assert_eq!(texts, alone.collect::<Vec<_>>());
    assert_eq!(json!(column(&reply["choices"], "index")), json!(Vec::from_iter(0..12)));
    assert_eq!(
        (&reply["usage"]["prompt_tokens"], &reply["usage"]["total_tokens"]),
        (&json!(24), &json!(60))
    );

    let mut events = OpenAiText
        .events(&server, &with(request, json!({"stream_options": {"include_usage": true}})));
    let last = events.pop().unwrap();
    assert_eq!((&last["choices"], &last["usage"]["total_tokens"]), (&json!([]), &json!(60)));
    let mut streamed = vec![String::new(); 12];
    for event in &events {
        assert_eq!(event.get("usage"), Some(&Value::Null));
        let choice = &event["choices"][0];
        streamed[choice["index"].as_u64().unwrap() as usize] += choice["text"].as_str().unwrap();
    }
    assert_eq!(json!(streamed), json!(texts));
}

#[test]
fn its_penalties_count_the_output_alone() {
    let server = Server::start();
    let request = json!({"prompt": "one two one two one two one", "temperature": 0, "max_tokens": 1, "presence_penalty": 50});
    assert_eq!(OpenAiText.whole(&server, &request).text, " two");
    assert_ne!(Llama.whole(&server, &request).text, " two");
}

#[test]
fn content_may_be_text_parts_and_nothing_else() {
    let server = Server::start();
    let chat = |messages: Value| {
        server.ask(
            "chat/completions",
            &json!({"messages": messages, "temperature": 0, "max_tokens": 4, "logprobs": true}),
        )
    };
    let part = |text| json!({"type": "text", "text": text});
    let in_parts = chat(
        json!([{"role": "developer", "content": [part("Be brief.")]}, {"role": "user", "content": [part("Hi"), part("there")]}]),
    );
    let plain = chat(
        json!([{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi\nthere"}]),
    );
    assert_eq!(in_parts.ok()["choices"], plain.ok()["choices"]);
    let image = chat(
        json!([{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "a"}}]}]),
    );
    OpenAiChat.check_refusal(&image, 400, &["messages[0].content[0].type", "image_url"]);
    let called = chat(json!([{"role": "assistant", "tool_calls": [{"id": "a"}]}]));
    OpenAiChat.check_refusal(&called, 400, &["tool_calls"]);
}
