//! `logitbox plugin eval`.

use std::process::Command;

use tempfile::NamedTempFile;

use crate::support::*;

const NO_PARIS: &str = r#"ban-phrases={"phrases": ["Paris"]}"#;

fn prompts(bytes: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::with_prefix("idées ").unwrap();
    std::fs::write(&file, bytes).unwrap();
    file
}

fn eval(file: &NamedTempFile, flags: &[&str]) -> Command {
    let mut command = logitbox();
    command.args(["plugin", "eval", "--threads", "1", "--model"]).arg(model_file());
    command.args(flags).arg(file.path());
    command
}

#[test]
fn its_figures_are_those_of_paired_requests_to_the_server() {
    // As an editor on Windows might save it.
    let file = prompts(format!("\u{feff}{FRANCE}\r\n\r\nred blue{}\r\n", " red blue".repeat(3)));
    let flags = [
        "--plugin",
        NO_PARIS,
        "--raw",
        "--max-tokens",
        "8",
        "--seed",
        "5",
        "--top-k",
        "1",
        "--samples",
        "2",
        "--order",
        "ban-phrases,top_k",
    ];
    let report: Value = serde_json::from_str(&succeeds(eval(&file, &flags).arg("--json"))).unwrap();
    let pairs = &report["pairs"];
    assert_eq!(
        (column(pairs, "line"), column(pairs, "seed")),
        (vec![json!(1), json!(1), json!(3), json!(3)], Vec::from_iter((5..9).map(Value::from)))
    );
    assert_eq!(json!(column(pairs, "first_change")), json!([1, 1, null, null]));
    assert_eq!(json!([report["compared"], report["changed"], report["failed"]]), json!([4, 2, 0]));

    let server = Server::start();
    let ban = [plugin("ban-phrases", json!({"phrases": ["Paris"]}))];
    let mut differences = Vec::new();
    for pair in pairs.as_array().unwrap() {
        let [without, with] = [("without", &ban[..0]), ("with", &ban)].map(|(side, plugins)| {
            let expected = server.generate(&json!({"prompt": pair["prompt"], "seed": pair["seed"],
                "top_k": 1, "max_tokens": 8, "logprobs": 0, "cache": false, "plugins": plugins}));
            let (found, usage) = (&pair[side], &expected["usage"]);
            assert_eq!(
                [&found["text"], &found["passes"], &found["rewound_tokens"]],
                [&expected["text"], &usage["forward_passes"], &usage["rewound_tokens"]]
            );
            numbers(&expected["logprobs"], "logprob").iter().sum::<f64>() / 8.0
        });
        differences.push(with - without);
    }
    // The differences are d, d, 0 and 0.
    let (d, means) = (differences[0], &report["means"]);
    let found =
        ["difference", "standard_error"].map(|key| means["mean_logprob"][key].as_f64().unwrap());
    assert_near(&found, &[d / 2.0, d.abs() / 12f64.sqrt()], 1e-5);
    // Eight equal tokens have five runs of four, and all but the first are repeats.
    assert_eq!(pairs[2]["with"]["text"], " red".repeat(8));
    assert_eq!(
        (&means["repetition"]["with"], &means["length"]["with"]),
        (&json!(0.4), &json!(8.0))
    );

    let table = succeeds(&mut eval(&file, &flags));
    for words in ["2 of 4 outputs changed", " Paris", "repetition (%)", "40.0", "time (ms)"] {
        assert!(table.contains(words), "{words}: {table}");
    }
}

#[test]
fn one_bad_line_loses_no_other() {
    let file = prompts(format!("a\u{4}b\n{}\n{FRANCE}", "word ".repeat(100)));
    let flags = [
        "--plugin",
        NO_PARIS,
        "--raw",
        "--max-tokens",
        "2",
        "--context",
        "64",
        "--temperature",
        "0",
    ];
    let output = eval(&file, &flags).output().unwrap();
    let table = String::from_utf8(output.stdout).unwrap();
    let says =
        ["1 of 1 outputs changed", "failed  line 1", "U+0004", "failed  line 2", "context window"];
    assert!(!output.status.success() && says.iter().all(|words| table.contains(words)), "{table}");
}

#[test]
fn each_failed_pair_gets_one_warning_with_its_place_and_cause() {
    let rogue = format!("{}={}", built_plugin("rogue").display(), json!({"fault": "error"}));
    let flags = ["--plugin", &rogue, "--raw", "--max-tokens", "1", "--seed", "5"];
    let output = eval(&prompts("a\n\nb"), &flags).output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    let warnings =
        Vec::from_iter(log.lines().filter(|line| line.contains("WARN") && line.contains("failed")));
    assert_eq!(warnings.len(), 2, "{log}");
    for (warning, pair) in warnings.iter().zip(["line=1 seed=5", "line=3 seed=6"]) {
        assert!(warning.contains(pair) && warning.contains("it gave up"), "{log}");
    }
}

#[test]
fn bad_input_is_named() {
    fails(&mut eval(&prompts("a"), &[]), &["--plugin"]);
    fails(&mut eval(&prompts(" \r\n\n"), &["--plugin", "xtc"]), &["idées", "no prompts"]);
    fails(&mut eval(&prompts(b"\xff\xfea\0"), &["--plugin", "xtc"]), &["idées", "UTF-8"]);
    fails(&mut eval(&prompts("a"), &["--plugin", r#"xtc={"threshold": 7}"#]), &["threshold"]);
}
