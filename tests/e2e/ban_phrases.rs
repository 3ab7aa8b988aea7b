use crate::support::*;

fn ban(phrases: &[&str]) -> Value {
    plugin("ban-phrases", json!({"phrases": phrases}))
}

#[test]
fn the_model_never_says_paris() {
    let server = Server::start();
    let base = json!({"prompt": FRANCE, "max_tokens": 16, "logprobs": 0});
    let pushy =
        [" Par", "Par", "is", " PAR", "IS", " par"].map(|text| (token(text).to_string(), 9));
    let mut variations =
        vec![json!({"temperature": 0}), json!({"logit_bias": Value::from_iter(pushy)})];
    variations.extend((0..4).map(|seed| json!({"seed": seed})));
    let mut rewinds = 0;
    for variation in variations {
        let request = with(with(base.clone(), variation), json!({"plugins": [ban(&["Paris"])]}));
        let (response, _) = server.generate_both_ways(&request);
        assert!(!response["text"].as_str().unwrap().to_lowercase().contains("paris"), "{response}");
        let count = |name: &str| response["usage"][name].as_u64().unwrap();
        rewinds += count("forward_passes") - count("generated_tokens");
    }
    assert!(rewinds > 0, "the model never tried");
}

#[test]
fn no_case_or_tokenization_gets_through() {
    let server = Server::start();
    let attempts: [&[&str]; 6] = [
        &[" Paris|x"],
        &[" Par|x", "is|y"],
        &["P|x", "a|y", "r|y", "i|y", "s|y"],
        &[" PAR|x", "IS|y"],
        &[" com|x", "par|y", "ison|y"],
        &[" p|x", "aris|y"],
    ];
    for (steps, expected) in
        attempts.into_iter().zip(["x", "xis", "xaris", "xIS", " comyison", "xaris"])
    {
        let request = json!({"prompt": FRANCE, "plugins": [scripted(steps), ban(&["Paris"])]});
        assert_eq!(server.generate_both_ways(&request).0["text"], expected);
    }
    // A control token adds no text, so it doesn't separate the halves.
    let steps =
        json!({"steps": [[token("Par"), token("x")], [token("<|im_start|>")], [token("is")]]});
    let request =
        json!({"prompt": FRANCE, "plugins": [plugin("scripted", steps), ban(&["Paris"])]});
    assert_eq!(server.generate_both_ways(&request).0["text"], "xis");
}

#[test]
fn a_rewind_of_one_phrase_cannot_uncover_another() {
    let server = Server::start();
    let steps = scripted(&["Par|x", "k|is|y", "ite|z"]);
    let second = with(ban(&["kite"]), json!({"id": "second"}));
    for plugins in
        [json!([steps, ban(&["Paris", "kite"])]), json!([steps, ban(&["Paris"]), second])]
    {
        let (response, _) = server.generate_both_ways(&json!({"prompt": "a", "plugins": plugins}));
        assert_eq!(response["text"], "xisite");
    }
}

#[test]
fn when_only_a_banned_phrase_is_allowed_it_fails_and_streams_none_of_it() {
    let server = Server::start();
    let request =
        json!({"prompt": "a", "plugins": [scripted(&["to", " Par", "is"]), ban(&["Paris"])]});
    assert_eq!(server.post(&request).error(422, "no_candidates", &[])["plugin"], "ban-phrases");
    let events = server.stream(&request);
    assert_eq!((events.len(), &events[0]["text"]), (2, &json!("to")));
    assert_eq!(events[1]["error"]["code"], "no_candidates");
}

#[test]
fn its_params_are_checked() {
    let server = Server::start();
    let refusal = |params: Value, words: &[&str]| {
        let response =
            server.post(&json!({"prompt": "a", "plugins": [plugin("ban-phrases", params)]}));
        response.error(400, "invalid_params", words)
    };
    refusal(json!({}), &["phrases", "required"]);
    refusal(json!({"phrases": [], "ignorecase": true}), &["ignorecase"]);
    refusal(json!(["a"]), &["object"]);
    let error = refusal(json!({"phrases": ["a", ""]}), &["phrases/1"]);
    assert_eq!((&error["plugin"], &error["param"]), (&json!("ban-phrases"), &json!("phrases/1")));
}
