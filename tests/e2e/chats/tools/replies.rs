//! What a model writes passes the mask, and comes back as calls.

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;

#[test]
fn each_familys_calls_come_back_however_they_are_cut_into_tokens() {
    let (chats, mut random) = (Chats::with_tools(&[], ""), ChaCha8Rng::seed_from_u64(1));
    for family @ Family { name, calls: [first, second], end, .. } in &CALL_FAMILIES {
        let mut expected = vec![("find".to_owned(), arguments())];
        expected.extend((!second.is_empty()).then(|| ("find_all".into(), json!({}))));
        let thought = if family.reasoning.is_empty() { "" } else { "I <tool_call> not yet" };
        let reasoning = family.reasoning.replace("{}", thought);
        let text = match *name {
            // Only the start of its reply can be a call.
            "llama3" => "Wait < 2.\n<|python_tag|>",
            "harmony" => "<|channel|>commentary<|message|>Wait < 2.<|end|><|start|>assistant",
            _ => "Wait < 2.\n\n",
        };
        for (before, choice, thought, answer) in [
            ("", "auto", "", ""),
            ("", "required", "", ""),
            // Its templates put one of the two line breaks back.
            (text, "auto", "", if *name == "hermes" { "Wait < 2.\n" } else { "Wait < 2." }),
            (&reasoning, "auto", thought, ""),
            (&reasoning, "required", thought, ""),
        ] {
            let tokens = chats.cut_call(&[before, first, second, end].concat(), |fitting| {
                *fitting.choose(&mut random).unwrap()
            });
            let request = with(
                chats.calling(name, ""),
                json!({"plugins": [writing(&tokens)], "tool_choice": choice}),
            );
            let response = chats.server.post(&request);
            assert_eq!(response.status, 200, "{name} after {before:?}: {}", response.body);
            let reply = response.ok();
            assert_eq!(
                (calls(&reply), parts(&reply)),
                (expected.clone(), [thought, answer]),
                "{name}"
            );
            assert_eq!(reply["finish_reason"], "tool_calls");
        }

        let events = chats.server.stream(&chats.calling(name, &family.one_call()));
        let pieces = events.iter().flat_map(|event| column(&event["tool_calls"], "arguments"));
        let pieces = Vec::from_iter(pieces.map(|piece| piece.as_str().unwrap().to_owned()));
        assert_eq!(pieces.concat().parse::<Value>().unwrap(), arguments(), "{name}");
        assert!(pieces.iter().all(|piece| piece.len() < 20), "{name}: {pieces:?}");
    }
}

#[test]
fn a_call_can_begin_in_each_of_its_familys_ways() {
    let chats = Chats::with_tools(&[], "");
    for (model, text, thought) in [
        (
            "harmony",
            "<|channel|>commentary to=functions.find_all <|constrain|>json<|message|>{}<|call|>",
            "",
        ),
        (
            "qwen-coder",
            "<think>\nSo.\n<tool_call>\n<function=find_all>\n</function>\n</tool_call>",
            "So.",
        ),
        ("qwen-coder", "<function=find_all>\n</function>\n</tool_call>", ""),
        ("llama3", "{\"type\": \"function\", \"name\": \"find_all\", \"parameters\": {}}", ""),
        ("mistral", "[TOOL_CALLS]find_all[CALL_ID]a1B2c3D4e[ARGS]{}", ""),
    ] {
        let reply = chats.server.generate(&chats.calling(model, text));
        assert_eq!(
            (calls(&reply), parts(&reply)),
            (vec![("find_all".into(), json!({}))], [thought, ""]),
            "{text}"
        );
    }
    // What only looks like a call stays text, and a stray tag is not shown.
    for (model, text, answer) in [
        ("llama3", "So: {\"name\": \"Bob\"}\n", "So: {\"name\": \"Bob\"}\n"),
        ("hermes", "a <tool b</tool_call> <tool_", "a <tool b <tool_"),
    ] {
        let reply = chats.server.generate(&chats.calling(model, text));
        assert_eq!(
            (calls(&reply), parts(&reply), &reply["finish_reason"]),
            (vec![], ["", answer], &json!("end"))
        );
    }
}

#[test]
fn a_call_that_is_cut_short_says_length_and_is_left_out() {
    let (chats, mut random) = (Chats::with_tools(&[], ""), ChaCha8Rng::seed_from_u64(2));
    for family in &CALL_FAMILIES {
        let request = chats.calling(family.name, &family.one_call());
        let length = chats
            .cut_call(family.calls[0].split("exact").next().unwrap(), |fitting| {
                fitting[fitting.len() - 1]
            })
            .len();
        let limits =
            [1, 4, random.random_range(1..length), length].map(|most| json!({"max_tokens": most}));
        for limit in limits.into_iter().chain([json!({"stop": ["Lyon"]})]) {
            let reply = chats.server.generate(&with(request.clone(), limit));
            assert_eq!(
                (calls(&reply), parts(&reply), &reply["finish_reason"]),
                (vec![], ["", ""], &json!("length")),
                "{reply}"
            );
        }
    }
    let hermes = Family::named("hermes");
    let two = hermes.calls.concat();
    let request = with(chats.calling("hermes", &two), json!({"stop": ["{}"], "stream": false}));
    let choice = &chats.server.ask("chat/completions", &request).ok()["choices"][0];
    assert_eq!(
        (column(&choice["message"]["tool_calls"], "type").len(), &choice["finish_reason"]),
        (1, &json!("length"))
    );
    let reply = chats.server.post_to("/api/chat", &request).ok();
    assert_eq!(
        column(&reply["message"]["tool_calls"], "function"),
        [json!({"index": 0, "name": "find", "arguments": arguments()})]
    );
    assert_eq!(reply["done_reason"], "length");
    let message = chats.server.ask("messages", &request).ok();
    assert_eq!(
        (column(&message["content"], "input"), &message["stop_reason"]),
        (vec![arguments()], &json!("max_tokens"))
    );

    let request = with(request, json!({"input": "a", "stream": true}));
    let events = chats.server.ask("responses", &request).events();
    let done = events.iter().filter(|event| event["type"] == "response.output_item.done");
    assert_eq!(Vec::from_iter(done.map(|event| &event["item"]["name"])), ["find"]);
    let last = events.last().unwrap();
    assert_eq!(last["type"], "response.incomplete");
    assert_eq!(column(&last["response"]["output"], "status"), ["completed", "incomplete"]);
}
