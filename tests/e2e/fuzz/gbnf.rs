use super::*;
use crate::support::tiny_model::{self, Kind};

const GRAMMARS: [&str; 4] = [
    "root ::= item (\",\" ws item)*\nitem ::= [a-z]+ | \"(\" root \")\"\nws ::= [ \\t\\n]? # gap\n",
    "root ::= (\"a\" | \"\\x41\\u00e9\\U0001F600\"){1,3} [^\\]\"-]{2} .?\r\n",
    "root ::= <think> !<[7]>* a-b{2,}\na-b ::= (\n  \"b\" |\n)",
    "root ::= root \"a\" | x\nx ::= y?\ny ::= [0-9] x",
];

const PIECES: &str = r#"( ) [ ] [^ " \ \x \u \U00110000 \ud800 { } {0} {,} {2,1} {2000} {99999999999} * + ? | ::= root . - < > <[ ]> <[99999]> ! # é 😀 [] [z-a] """#;

#[test]
fn a_grammar_runs_or_is_refused_with_a_reason() {
    let model = tiny_model::write(Kind::Plain);
    let server = Server::with_model(
        model.path(),
        "[plugins]\nallow = ['grammar']\n[plugins.limits]\nstart_ms = 20000\nstep_ms = 20000",
    );
    let pieces: Vec<_> = PIECES.split(' ').chain(["\n", " ", "\0"]).collect();
    let run = |text: &str| {
        let grammar = plugin("grammar", json!({"gbnf": text}));
        server.post(&json!({"prompt": "a", "seed": 1, "max_tokens": 6, "plugins": [grammar]}))
    };
    for grammar in GRAMMARS {
        run(grammar).ok();
    }
    let mut accepted = 0;
    for mut random in rounds(1500) {
        let mut text: Vec<_> = GRAMMARS.choose(&mut random).unwrap().chars().collect();
        for _ in 0..random.random_range(1..3) {
            let start = random.random_range(0..=text.len());
            let end = text.len().min(start + random.random_range(0..3));
            text.splice(start..end, pieces.choose(&mut random).unwrap().chars());
        }
        let text = String::from_iter(text);
        let response = run(&text);
        // A grammar can be well formed and still lead nowhere.
        let is_dead_end = response.body.contains("no_candidates");
        assert!(matches!(response.status, 200 | 400) || is_dead_end, "{text:?}: {}", response.body);
        accepted += usize::from(response.status == 200);
    }
    assert!(accepted > 50, "only {accepted} got past the parser");
}
