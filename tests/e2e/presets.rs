//! A preset is chosen like a model, and brings its plugins, its system message and its options.

use crate::support::*;

fn preset(settings: &str) -> String {
    format!("\n[[presets]]\nname = 'mine'\nmodel = 'test'\n{settings}\n")
}

const BANS_PARIS: &str = "plugins = [{name = 'ban-phrases', params = {phrases = ['Paris']}}]";

/// Each route, with where its reply has the text.
const ROUTES: [(&str, &str); 7] = [
    ("/v1/generate", "/text"),
    ("/v1/completions", "/choices/0/text"),
    ("/v1/chat/completions", "/choices/0/message/content"),
    ("/api/generate", "/response"),
    ("/api/chat", "/message/content"),
    ("/completion", "/content"),
    ("/api/v1/generate", "/results/0/text"),
];

fn text(server: &Server, (route, place): (&str, &str), extra: Value) -> Value {
    let input = match route.contains("chat") {
        true => json!({"messages": [{"role": "user", "content": "a"}]}),
        false => json!({"prompt": "a"}),
    };
    let request = with(with(input, json!({"model": "mine", "stream": false})), extra);
    server.post_to(route, &request).ok().pointer(place).unwrap().clone()
}

#[test]
fn in_every_dialect_a_request_adds_its_plugins_and_its_options_win() {
    let server =
        Server::configured(&preset(&format!("{BANS_PARIS}\ntemperature = 0\nmax_tokens = 2")));
    let script = scripted(&[" Paris| Lyon| Rome", "!", "?"]);
    let own_ban = plugin("ban-phrases", json!({"phrases": ["Lyon"]}));
    for route in ROUTES {
        let said = |extra| text(&server, route, with(json!({"plugins": [script]}), extra));
        assert_eq!(said(json!({})), " Lyon!", "{route:?}");
        assert_eq!(said(json!({"plugins": [script, own_ban]})), " Rome!");
        let limit = if route.0 == "/v1/generate" { "max_tokens" } else { "num_predict" };
        assert_eq!(said(json!({limit: 3})), " Lyon!?");
        assert_eq!(said(json!({"model": "test", "temperature": 0, "max_tokens": 1})), " Paris");
    }
    let ordered = json!({"plugins": [script], "order": ["scripted", "temperature"]});
    assert_eq!(text(&server, ROUTES[0], ordered), " Lyon!");

    assert_eq!(column(&server.get("/v1/models")["data"], "id"), ["test", "mine"]);
    assert_eq!(
        server.ask("completions", &json!({"model": "mine:latest", "prompt": "a"})).ok()["model"],
        "mine:latest"
    );
    assert_eq!(server.get("/api/v1/model?model=mine")["result"], "mine");
    assert_eq!(server.get("/api/v1/model?model=any-name")["result"], "test");
    assert_eq!(server.log().matches(" loaded").count(), 1);
}

#[test]
fn its_system_message_holds_unless_the_chat_has_one_and_changes_on_a_reload() {
    let server = Server::configured(&preset("system = 'Be brief.'"));
    let (user, system) =
        (json!({"role": "user", "content": "a"}), json!({"role": "system", "content": "Rhyme."}));
    let prompt = |messages: Value| {
        let request = json!({"model": "mine", "messages": messages});
        server.post_to("/apply-template", &request).ok()["prompt"].take()
    };
    let with_system = |text: &str| {
        format!(
            "<|im_start|>system\n{text}<|im_end|>\n<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\n"
        )
    };
    assert_eq!(prompt(json!([user])), with_system("Be brief."));
    assert_eq!(prompt(json!([{"role": "system", "content": ""}, user])), with_system("Be brief."));
    assert_eq!(prompt(json!([system, user])), with_system("Rhyme."));
    let request =
        json!({"model": "mine", "prompt": "a", "stream": false, "options": {"num_predict": 1}});
    let context = server.post_to("/api/generate", &request).ok()["context"].take();
    let spelled = server.post_to("/detokenize", &json!({"tokens": context})).ok();
    assert!(spelled["content"].as_str().unwrap().starts_with(&with_system("Be brief.")));

    server.reload(&preset("system = 'Be kind.'"));
    assert_eq!(prompt(json!([user])), with_system("Be kind."));
    server.reload("");
    server.post(&json!({"model": "mine", "prompt": "a"})).error(404, "unknown_model", &[]);
    assert_eq!(server.log().matches(" loaded").count(), 1);
}

#[test]
fn a_keys_list_of_plugins_holds_for_a_preset() {
    let server = Server::configured(&(preset(BANS_PARIS) + &key("narrow", "plugins = ['json']")));
    let body = json!({"model": "mine", "prompt": "a"}).to_string();
    let refused = server.send("POST", "/v1/generate", Some("narrow"), body.as_bytes());
    refused.error(403, "plugin_not_allowed", &["ban-phrases"]);
    for (model, status) in [("mine", 403), ("other", 404)] {
        let body = json!({"model": model}).to_string();
        let shown = server.send("POST", "/api/show", Some("narrow"), body.as_bytes());
        assert!(shown.status == status && !shown.body.contains("mine"), "{shown:?}");
    }
    let list = server.send("GET", "/v1/models", Some("narrow"), b"").ok();
    assert_eq!(column(&list["data"], "id"), ["test"]);
}

#[test]
fn a_mistake_in_one_stops_the_start() {
    let untemplated = tiny_model::write_bpe("gpt-2");
    for (config, reason) in [
        (preset("temperature = -1"), "temperature"),
        (preset("stop = ['']"), "stop"),
        (preset("logit_bias = {999 = 1}"), "no token 999"),
        (preset("temprature = 1"), "temprature"),
        (preset("plugins = [{name = 'jsno'}]"), "jsno"),
        (preset("plugins = [{name = 'min-tokens', params = {count = -1}}]"), "count"),
        (preset(&format!("{BANS_PARIS}\n[plugins]\nallow = []")), "not an allowed plugin"),
        (preset("").replace("'test'", "'other'"), "no model \"other\""),
        (preset("").replace("'mine'", "'test:latest'"), "two models or presets"),
        (preset("system = 'a'"), "no chat template"),
    ] {
        let file = ConfigFile::new(untemplated.path(), &config);
        fails(file.serve().args(["--listen", "127.0.0.1:0"]), &[reason]);
    }
}
