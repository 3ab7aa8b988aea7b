//! The steps of recursive GBNF grammars, on a text that each allows.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use logitbox_engine::{Engine, Logits};
use logitbox_sandbox::{PreparedPlugin, Trial};
use serde_json::json;

use crate::{micros, prepare, prepare_file};

const PROSE: &str = "Once upon a time, a lighthouse keeper (who lived alone, on a rock (far from the shore)) \
    found a letter in a bottle. It told of an island where nobody had ever seen the night, and so he \
    built a boat, packed some bread and cheese (but no lamp), and rowed away before dawn.";

const JSON: &str = r#"root ::= value
value ::= "{" ws (member ("," ws member)*)? "}" ws | "[" ws (value ("," ws value)*)? "]" ws | string | [0-9]+ ws
member ::= string ":" ws value
string ::= "\"" ([^"\\] | "\\" ["\\n])* "\"" ws
ws ::= ([ \n] ws)?"#;

pub fn run(baseline: &Path, engine: &Engine) -> Result<()> {
    let (ours, theirs) = (prepare("grammar", engine)?, prepare_file(baseline, engine)?);
    let json = json!({"title": "The keeper", "pages": [1, 22, {"text": PROSE}]}).to_string();
    println!("| Grammar | Median step (µs) | Mean step (µs) |\n|---|---|---|");
    for (name, gbnf, text) in [
        ("Words and nested brackets", r#"root ::= ([A-Za-z0-9 ,.] | "(" root ")")+"#, PROSE),
        (
            "The same, ambiguous",
            "root ::= part+\npart ::= [A-Za-z0-9]+ | [ ,.] | \"(\" root \")\"",
            PROSE,
        ),
        (
            "The same, with a counted run",
            r#"root ::= [A-Za-z0-9 ,.]{0,500} ("(" root ")" root)?"#,
            PROSE,
        ),
        ("Words by right recursion", "root ::= [A-Za-z0-9 ,.()] root?", PROSE),
        ("JSON", JSON, &json),
    ] {
        let [mut ours, mut theirs] =
            [steps(&ours, gbnf, text, engine)?, steps(&theirs, gbnf, text, engine)?];
        let mean = |times: &[Duration]| {
            times.iter().sum::<Duration>().as_secs_f64() * 1e6 / times.len() as f64
        };
        let cell = |ours: f64, theirs: f64| {
            format!("{ours:.0} against {theirs:.0}, 1/{:.0}", theirs / ours)
        };
        let median = cell(micros(&mut ours, 50), micros(&mut theirs, 50));
        println!("| {name} | {median} | {} |", cell(mean(&ours), mean(&theirs)));
    }
    Ok(())
}

/// From a fresh start, as each request has. The start's own time counts toward the first step.
fn steps(
    plugin: &PreparedPlugin,
    gbnf: &str,
    text: &str,
    engine: &Engine,
) -> Result<Vec<Duration>> {
    let zeros = vec![0.0; engine.tokenizer().vocabulary().size()];
    let (mut times, began) = (Vec::new(), Instant::now());
    let mut trial = Trial::start(plugin, &json!({"gbnf": gbnf}), &[0])?;
    let start = began.elapsed();
    for token in engine.tokenizer().spell(text).map_err(anyhow::Error::msg)? {
        let (mut logits, began) = (Logits::new(&zeros)?, Instant::now());
        trial.step(&mut logits)?;
        trial.accept(token)?;
        times.push(began.elapsed());
        ensure!(logits.values()[token as usize] == 0.0, "{gbnf} bans a token of its text");
    }
    times[0] += start;
    Ok(times)
}
