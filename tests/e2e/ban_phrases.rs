use crate::support::bytewise::{Speller, bytewise};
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
    refusal(json!({"patterns": ["a", "(b"]}), &["patterns/1", "unclosed"]);
    refusal(json!({"patterns": ["a*"]}), &["patterns/0", "empty text"]);
    refusal(json!({"patterns": ["a(?=b)"]}), &["look-around"]);
    refusal(json!(["a"]), &["object"]);
    let error = refusal(json!({"phrases": ["a", ""]}), &["phrases/1"]);
    assert_eq!((&error["plugin"], &error["param"]), (&json!("ban-phrases"), &json!("phrases/1")));
}

#[track_caller]
fn assert_bans(cases: &[(Value, &[&str], &[&str])]) {
    let plugin = bytewise("ban-phrases");
    for (params, banned, allowed) in cases {
        let mut speller = Speller::new(&plugin, params.clone());
        for text in *banned {
            assert!(!speller.takes(text), "{params} lets {text:?} through");
            // Its start must still be held, or it could not be taken back.
            let written = speller.write(&[&format!("> {text}"), "> 0"]).unwrap();
            assert!(written.text == "> 0" || text.starts_with('_'), "{params}: {written:?}");
        }
        allowed.iter().for_each(|text| assert!(speller.takes(text), "{params} bans {text:?}"));
    }
}

#[test]
fn a_phrase_is_banned_in_every_spelling() {
    let phrase = |text: &str| json!({"phrases": [text]});
    assert_bans(&[
        (phrase("don't"), &["don’t", "DONʼT", r"don\u2019t"], &["dont"]),
        (phrase("“hi”"), &["\"hi\"", r#"\"hi\""#, "„hi“"], &["hi"]),
        (phrase("café"), &["cafe\u{301}", "CAFÉ", r"caf\u00e9", r"cafe\u0301"], &["cafe", "cafè"]),
        (phrase("cafe\u{301}"), &["café"], &["cafe"]),
        (phrase("cafe"), &["ｃａｆｅ"], &["café"]),
        (phrase("ệ"), &["ê\u{323}", "e\u{323}\u{302}"], &["ê"]),
        (phrase("하"), &["\u{1112}\u{1161}"], &["한"]),
        (phrase("fine"), &["ﬁne"], &[]),
        (
            phrase("New\u{a0}York"),
            &["New York", "New \n\tYork", r"New\nYork", "New\u{2009}York"],
            &["NewYork"],
        ),
        (phrase(r"C:\secret"), &[r"C:\secret", r"C:\\secret", r"C:\u005Csecret"], &["C:secret"]),
        (phrase(r"C:\new"), &[r"C:\new", r"C:\\new"], &[]),
        (phrase("a/😀"), &[r"a\/\ud83d\uDE00"], &[r"a\/\ud83d\ude01"]),
        (phrase("\n\n"), &["\n\n", r"\n\n"], &["a  b\nc"]),
        (phrase("™"), &["™"], &["html"]),
        (phrase("\u{feff}cat"), &["cat"], &[]),
    ]);
}

#[test]
fn whole_words_leaves_longer_words_alone() {
    let words =
        json!({"phrases": ["cat", "c++", "猫"], "patterns": ["dogs?"], "whole_words": true});
    let banned = ["cat", "Cat's", "cat é", r"_\ncat", "c++11", "_黒猫が", "dogs.", "dog"];
    assert_bans(&[(
        words,
        &banned,
        &["education", "cats", "écat", "caté", "cat_1", "abc++", "dogma", "hotdog"],
    )]);

    let server = Server::start();
    let plugins = [
        scripted(&[" education", " cat| dog", "s"]),
        plugin("ban-phrases", json!({"phrases": ["cat"], "whole_words": true})),
    ];
    for (max_tokens, expected) in [(9, " education cats"), (2, " education dog")] {
        let request = json!({"prompt": "a", "max_tokens": max_tokens, "plugins": plugins});
        assert_eq!(server.generate_both_ways(&request).0["text"], expected);
    }
}

#[test]
fn a_pattern_is_banned_wherever_it_matches() {
    let pattern = |text: &str| json!({"patterns": [text]});
    assert_bans(&[
        (pattern(r"\d{3}-\d{4}"), &["555-1234", "_1555-12345"], &["55-1234 555-123"]),
        (
            pattern(r"not (just|only) \w+, but"),
            &["Not only tall, but", "not\u{a0}just x, but"],
            &["not just tall. But"],
        ),
        (pattern(r"\bit’s\b"), &["it's", "IT’S"], &["bit's", "it'sy"]),
        (pattern("caf[éè]"), &["cafe\u{301}", r"caf\u00e8"], &["cafe"]),
        (pattern("ệ+"), &["e\u{323}\u{302}"], &["ê"]),
        (pattern(r"[^\x00-\x7f]"), &["’"], &["plain's"]),
        (pattern("end$"), &["end"], &["end."]),
        (json!({"patterns": ["Cat"], "ignore_case": false}), &["Cat"], &["cat"]),
    ]);
    let plugin = bytewise("ban-phrases");
    assert!(Speller::new(&plugin, pattern("^a")).takes("ba"));
    let long = format!("<{}", "a".repeat(400));
    let written =
        Speller::new(&plugin, pattern("<.*>")).write(&[&format!("{long}>"), &long]).unwrap();
    assert!(written.rewinds > 0 && written.text.starts_with("<a"), "{written:?}");
}

#[test]
fn it_goes_back_as_far_as_a_constraint_makes_it() {
    let server = Server::start();
    let far = [
        "New York, which is the largest city of the United States by a long way, and York again",
        "New York",
        "Boston",
    ];
    for (constraint, banned, expected) in [
        (plugin("json", json!({"schema": {"enum": ["New York", "Boston"]}})), "York", "\"Boston\""),
        (plugin("grammar", json!({"choice": far})), "York", "Boston"),
        (plugin("grammar", json!({"choice": [far[0], far[2]]})), "again", "Boston"),
        (
            plugin(
                "grammar",
                json!({"gbnf": r#"root ::= "New " ("big " | "old ") "York" | "Boston" | "!" root"#}),
            ),
            "York",
            "Boston",
        ),
        (
            plugin("json", json!({"schema": {"enum": [r"New C:\secret", "Boston"]}})),
            r"C:\secret",
            "\"Boston\"",
        ),
    ] {
        let bias = json!({token("New").to_string(): 100, token("!").to_string(): -100});
        for plugins in [json!([constraint, ban(&[banned])]), json!([ban(&[banned]), constraint])] {
            let request =
                json!({"prompt": "a", "temperature": 0, "logit_bias": bias, "plugins": plugins});
            assert_eq!(server.generate_both_ways(&request).0["text"], expected, "{plugins}");
        }
    }
    let hopeless = plugin("grammar", json!({"choice": ["New York", "Old York"]}));
    server.post(&json!({"prompt": "a", "plugins": [hopeless, ban(&["York"])]})).error(
        422,
        "no_candidates",
        &["ban-phrases"],
    );
}

#[test]
fn it_goes_back_past_a_free_field_to_the_choice_that_forces_a_phrase() {
    let server = Server::start();
    let object = |properties: Value| {
        let names = Vec::from_iter(properties.as_object().unwrap().keys().cloned());
        json!({"properties": properties, "required": names, "type": "object"})
    };
    let pets = |field: Value| {
        let cat = json!({"kind": {"const": "cat"}, "own": field, "sound": {"const": "meow"}});
        let schema = json!({"anyOf": [object(cat), object(json!({"kind": {"const": "dog"}}))]});
        plugin("json", json!({"schema": schema, "close_objects": true}))
    };
    let gbnf = r#"root ::= "cat " [a-z]{1,8} " meow" | "dog""#;
    for (prompt, constraint, expected) in [
        ("cat cat cat\n", plugin("grammar", json!({"gbnf": gbnf})), "dog"),
        ("A cat as JSON: ", pets(json!({"type": "string"})), r#"{"kind":"dog"}"#),
        ("A cat as JSON: ", pets(json!({"type": "integer"})), r#"{"kind":"dog"}"#),
    ] {
        let request = json!({"prompt": prompt, "temperature": 0, "max_tokens": 80});
        let text = |plugins: Value| {
            let response = server.generate(&with(request.clone(), json!({"plugins": plugins})));
            response["text"].as_str().unwrap().replace([' ', '\n'], "")
        };
        let free = text(json!([constraint]));
        assert!(free.contains("meow"), "the model doesn't try: {free}");
        assert_eq!(text(json!([constraint, ban(&["meow"])])), expected, "{constraint}");
    }
}
