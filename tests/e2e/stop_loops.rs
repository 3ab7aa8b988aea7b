use crate::support::bytewise::{Speller, bytewise};
use crate::support::*;

#[test]
fn a_loop_is_as_many_copies_and_tokens_as_the_params_say() {
    let plugin = bytewise("stop-loops");
    for (params, wish, expected) in [
        (json!({"min_length": 6}), "x abc abc abc abc.", "x abc abc abc"),
        (json!({"min_length": 6}), "x aaaaaaaa.", "x aaaaaa"),
        (json!({"min_length": 6, "repeats": 2}), "abcdabcdabcd", "abcdabcd"),
        (json!({"min_length": 6, "max_period": 3}), "abcdabcdabcdabcd", "abcdabcdabcdabcd"),
        (json!({}), "ha ha ha ha ha!", "ha ha ha ha ha!"),
    ] {
        let written = Speller::new(&plugin, params).write(&[wish]).unwrap();
        assert_eq!((&*written.text, &*written.most_held), (expected, ""));
    }
    let mut speller = Speller::new(&plugin, json!({"min_length": 6, "action": "rewind"}));
    assert_eq!(speller.write(&["x abc abc abc abc.", "x abc!"]).unwrap().text, "x abc!");
}

#[test]
fn it_ends_the_models_loop_or_leads_it_out() {
    let server = Server::start();
    let run = |more: Option<Value>, params| {
        let plugins = Vec::from_iter(more.into_iter().chain([plugin("stop-loops", params)]));
        let prompt = "I like tea. ".repeat(5) + "I like";
        server
            .generate_both_ways(
                &json!({"prompt": prompt, "temperature": 0, "max_tokens": 40, "plugins": plugins}),
            )
            .0
    };
    let stopped = run(None, json!({"min_length": 12}));
    assert_eq!(stopped["text"], " tea. I like".repeat(3));
    assert_eq!(
        (&stopped["finish_reason"], &stopped["events"][0]["data"]),
        (&json!("plugin"), &json!({"period": 4, "length": 12}))
    );

    let rewinding = json!({"min_length": 12, "action": "rewind"});
    let led = run(None, rewinding.clone());
    let text = led["text"].as_str().unwrap();
    assert!(
        text.starts_with(" tea. I like")
            && !text.contains(&" tea. I like".repeat(3))
            && led["finish_reason"] != "plugin",
        "{led}"
    );
    assert_eq!(run(Some(scripted(&["a"; 30])), rewinding)["finish_reason"], "plugin");
}
