use logitbox_sandbox::Limits;

use super::*;

const EXAMPLE: &str = include_str!("../../../../config.example.toml");

fn parse(text: &str) -> Result<Config> {
    Config::parse(text, Path::new("dossier été"))
}

#[test]
fn the_example_loads_and_shows_every_limit_at_its_default() {
    let config = parse(EXAMPLE).unwrap();
    assert_eq!(config.server.listen, Server::default().listen);
    assert_eq!(config.plugins.limits, Limits::default());
    assert_eq!(config.limits, super::Limits::default());
    assert_eq!(config.plugins.allowed["json"].limits.start_ms.get(), 5000);
    let tables = [toml::Table::try_from(Limits::default()), toml::Table::try_from(config.limits)];
    for (limit, _) in tables.into_iter().flat_map(Result::unwrap) {
        assert!(EXAMPLE.contains(&format!("\n{limit} = ")), "{limit} is missing");
    }
}

#[test]
fn the_manual_shows_every_limit_at_its_default() {
    for (limit, value) in toml::Table::try_from(super::Limits::default()).unwrap() {
        let row = format!("| `{limit}` | {value} |");
        assert!(include_str!("../../../../docs/limits.md").contains(&row), "{row} is missing");
    }
}

#[test]
fn the_lines_that_the_example_comments_out_load_too() {
    let is_setting = |line: &&str| line.starts_with('[') || line.split(' ').nth(1) == Some("=");
    let lines =
        EXAMPLE.lines().map(|line| line.strip_prefix("# ").filter(is_setting).unwrap_or(line));
    let text = lines.collect::<Vec<_>>().join("\n").replace('…', &"ab".repeat(32));
    let config = parse(&text.replace("allow = [", "allow = [\"mine\", ")).unwrap();
    let path = config.plugins.allowed["mine"].path.as_deref();
    assert_eq!(path, Some(Path::new("dossier été/plugins/mine.wasm")));
    assert_eq!((config.keys.len(), config.server.threads), (1, NonZeroUsize::new(4)));
}

#[test]
fn a_bom_and_crlf_change_nothing() {
    let saved_on_windows = format!("\u{feff}{}", EXAMPLE.replace('\n', "\r\n"));
    assert_eq!(
        format!("{:?}", parse(&saved_on_windows).unwrap()),
        format!("{:?}", parse(EXAMPLE).unwrap())
    );
}

#[test]
fn a_plugin_overrides_only_the_limits_that_it_names() {
    let config =
        parse("[plugins.json]\nstep_ms = 7\n[plugins.limits]\nmemory_mb = 9\nstep_ms = 8").unwrap();
    let limits = |name: &str| {
        let limits = &config.plugins.allowed[name].limits;
        (limits.step_ms.get(), limits.memory_mb.get())
    };
    assert_eq!((limits("json"), limits("min-tokens")), ((7, 9), (8, 9)));
}

#[test]
fn a_mistake_is_named_with_its_line() {
    let mistakes = [
        ("\n[sever]", "sever"),
        ("[server]\nlisen = 1", "lisen"),
        ("[[models]]\nsorce = 'a/b'", "sorce"),
        ("[plugins]\nalow = ['json']", "unknown key"),
        ("[plugins]\nallow = ['jsno']", "jsno"),
        ("[limits]\nrequest_s = 0", "nonzero"),
        ("[[policy]]\nplugin = 'nope'", "nope"),
        ("[plugins.limits]\nmemory = 1", "memory"),
        ("[plugins.limits]\nstep_ms = 0", "nonzero"),
        ("[plugins.json]\nstep = 1", "unknown key"),
        ("[plugins.json]\nstep_ms = -1", "step_ms"),
        ("[plugins.json]\nsha256 = 'abc'", "64 hex digits"),
        ("\n[plugins.mine]", "needs a `path`"),
        ("\n[plugins.temperature]\npath = 'a.wasm'", "native stage"),
    ];
    for (text, named) in mistakes {
        let message = format!("{:#}", parse(text).unwrap_err());
        assert!(message.contains(named) && message.contains("line 2"), "{text}: {message}");
    }
}

#[test]
fn a_model_named_by_a_flag_keeps_its_settings() {
    for (flag, name, parallel) in [("b", "b", 2), ("x/b", "b", 2), ("x/c", "x/c", 4)] {
        let models =
            "models = [{name = 'a', source = 'x/a'}, {name = 'b', source = 'x/b', parallel = 2}]";
        let config = parse(models).unwrap().with_only(&[flag.into()]).unwrap();
        let [model] = &config.models[..] else { panic!("{config:?}") };
        assert_eq!((&*model.name, model.options(None, 0).parallel), (name, parallel));
    }
}
