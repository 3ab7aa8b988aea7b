use super::*;

#[test]
fn an_operators_own_plugin_has_only_the_powers_and_the_models_that_it_is_given() {
    let own = |name, file, more| {
        format!("[plugins.{name}]\npath = '{}'\n{more}\n", built_plugin(file).display())
    };
    let config = own("mine", "prober", "powers = ['companions']\ncompanion_models = ['test']")
        + &own("smc", "smc", "")
        + "[plugins.heal]\npowers = []\n[plugins.contrast]\ncompanion_models = []\n";
    let server = pair(Kind::Plain, "", &config);
    let ask = |name, params| server.post(&short(&[plugin(name, params)]));
    ask("mine", json!({"companions": [[null, [9]]]})).ok();
    for (name, params, words) in [
        ("mine", json!({"state": 0}), "`layers`"),
        ("mine", json!({"steer": [0, WIDTH, "1"]}), "`steering`"),
        ("mine", json!({"take_back": 1}), "`prompt`"),
        ("mine", json!({"drafter": "small"}), "companion_models"),
        ("contrast", json!({"model": "small"}), "companion_models"),
        ("smc", json!({}), "`search`"),
        ("heal", json!({}), "`prompt`"),
    ] {
        ask(name, params).error(403, "plugin_not_allowed", &[words, &format!("[plugins.{name}]")]);
    }
    assert_eq!(server.metric(r#"model_loaded{model="small"}"#), 0.0);
}

#[test]
fn steering_and_layers_need_a_key_that_may_look_inside_unless_a_preset_sets_them() {
    let folder = tempfile::tempdir().unwrap();
    let (vector, words) = (folder.path().join("vector.JSON"), folder.path().join("mots d'été.txt"));
    std::fs::write(&vector, format!("\u{feff}{}\r\n", steer(1.0)["params"]["vector"])).unwrap();
    std::fs::write(&words, "\u{feff}été\r\n\r\n  bad \r\n").unwrap();
    let config = format!(
        "[[presets]]\nname = 'happy'\nmodel = 'test'\n[[presets.plugins]]\nname = 'steer'\n\
         params = {{layer = 0, scale = 2}}\nparam_files = {{vector = {vector:?}}}\n\
         [[policy]]\nplugin = 'ban-phrases'\nparam_files = {{phrases = {words:?}}}\n{}{}",
        key("blind", "inside = false"),
        key("seeing", "")
    );
    let server = pair(Kind::Plain, "", &config);
    let ask = |key, request: Value| {
        server.send("POST", "/v1/generate", Some(key), request.to_string().as_bytes())
    };
    for inside in
        [steer(2.0), plugin("dola", json!({"layers": [0]})), plugin("prober", json!({"state": 0}))]
    {
        ask("blind", short(&[inside])).error(403, "inside_not_allowed", &[]);
    }
    ask("blind", short(&methods()[2..5])).ok();
    let preset = ask("blind", with(short(&[]), json!({"model": "happy"}))).ok();
    assert_eq!(preset["tokens"], ask("seeing", short(&[steer(2.0)])).ok()["tokens"]);
    for banned in ["été", "bad"] {
        let forced = Vec::from_iter(banned.bytes().map(byte));
        assert_eq!(ask("seeing", with(short(&[]), json!({"forced": forced}))).status, 422);
    }
    let naming_a_file = json!({"name": "steer", "param_files": {"vector": vector}});
    ask("seeing", short(&[naming_a_file])).error(400, "invalid_request", &["param_files"]);
}

#[test]
fn a_mistake_in_these_settings_stops_the_start() {
    let model = tiny_model::write(Kind::Plain);
    let preset = |list| format!("[[presets]]\nname = 'set'\nmodel = 'test'\nplugins = [{list}]");
    for (config, text, words) in [
        ("[plugins.steer]\npowers = ['steer']", &b""[..], "steering"),
        ("[plugins.contrast]\ncompanion_models = ['nope']", b"", "nope"),
        ("[[policy]]\nplugin = 'smc'", b"", "is a search"),
        (&preset("{name = 'smc'}, {name = 'best-of'}"), b"", "more than one search"),
        (&preset("{name = 'draft-model', params = {model = 'nope'}}"), b"", "nope"),
        (&preset("{name = 'steer', params = {layer = 0, vector = [1, 2]}}"), b"", "2 numbers"),
        ("[plugins.guidance]\npowers = []\n[[policy]]\nplugin = 'guidance'", b"", "`companions`"),
        ("[plugins.steer]\nparam_files = {vector = 'missing.json'}", b"", "missing.json"),
        ("[plugins.steer]\nparam_files = {vector = 'a.json'}", b"[0,5; 1]", "not JSON"),
        (
            "[plugins.steer]\nparam_files = {vector = 'a.json'}\nparams = {vector = []}",
            b"[1]",
            "both",
        ),
        ("[plugins.ban-phrases]\nparam_files = {phrases = 'a.txt'}", b"\r\n", "empty"),
        ("[plugins.ban-phrases]\nparam_files = {phrases = 'a.txt'}", b"\xe9t\xe9", "UTF-8"),
    ] {
        let file = ConfigFile::new(model.path(), config);
        ["a.json", "a.txt"]
            .iter()
            .for_each(|name| std::fs::write(file.path().with_file_name(name), text).unwrap());
        fails(file.serve().args(["--listen", "127.0.0.1:0"]), &[words]);
    }
}

#[test]
fn a_search_cannot_lend_its_name_to_a_stage_that_lacks_a_power() {
    let server = pair(Kind::Plain, "", "[plugins.guidance]\npowers = []");
    let plugins = [json!({"name": "best-of", "id": "guidance"}), json!({"name": "guidance"})];
    server.post(&short(&plugins)).error(400, "invalid_request", &["twice"]);
}

#[test]
fn a_policy_on_whole_words_holds_where_a_companions_window_ends_the_text_and_against_healing() {
    let policy =
        "[[policy]]\nplugin = 'ban-phrases'\nparams = {phrases = ['bad'], whole_words = true}";
    let server = pair(Kind::Plain, "context = 32", policy);
    let ending_early = plugin("prober", json!({"companions": [[null, vec![9; 27]]]}));
    let response =
        server.generate(&with(short(&[ending_early]), json!({"forced": b"a bad".map(byte)})));
    assert_eq!((&response["text"], &response["finish_reason"]), (&json!("a "), &json!("length")));
    server.post(&short(&[plugin("heal", json!({}))])).error(400, "invalid_request", &["policy"]);
}

#[test]
fn a_presets_cut_comes_after_a_requests_constraint() {
    let preset = "[[presets]]\nname = 'deep'\nmodel = 'test'\nplugins = [{name = 'dola', params = {layers = [0]}}]";
    let grammar = plugin("grammar", json!({"choice": ["quizzical"]}));
    let response =
        pair(Kind::Plain, "", preset).generate(&with(short(&[grammar]), json!({"model": "deep"})));
    assert_eq!(response["text"], "quizzical");
}
