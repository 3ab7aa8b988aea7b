//! `grammar`. GBNF is held against llama.cpp's own reader.

use llama_cpp_2::sampling::LlamaSampler;
use logitbox_engine::Token;
use logitbox_sandbox::Trial;
use rand::SeedableRng;
use rand::seq::IndexedRandom;

use crate::support::bytewise::{Speller, bytewise};
use crate::support::sandbox::*;
use crate::support::*;

const GRAMMARS: [&str; 14] = [
    // A greedy lexer would lose `abc`, and the digits that one number leaves to the next.
    r#"root ::= ("a" | "ab") "bc""#,
    r#"root ::= ("a" | "ab") "bc" | [0-9]+ [0-9] "(" root ")""#,
    "\u{23} a comment\r\nroot ::= item{2,3} end # another\r\n\r\nitem ::= \"- \" [^\\r\\n\\x2D]{1,6} \"\\n\"\r\nend ::=\r\n  \"é\" | \"\\u65E5\" |\r\n  \"\\U0001F389\"\r\n",
    r#"root ::= [a-c\]\-"/]? . ("x" | ) "\\\"" [+-] "y"{0} "z"{2,}"#,
    "root ::= (\n \"a\" # inside\n | \"b\"\n)* \"\" 1-x\n1-x ::= \"c\"? \"c\"+ \".\"",
    r#"root ::= "(" root* ")" | "[" root? "]""#,
    "root ::= term ([-+*] term)*\nterm ::= num | \"(\" ws root \")\" ws\nnum ::= [0-9]+ ws\nws ::= \" \"?",
    "root ::= value\nvalue ::= text | \"[\" (value (\", \" value){0,2})? \"]\"\ntext ::= \"\\\"\" ([^\"\\\\] | \"\\\\\" [\"n]){0,5} \"\\\"\"",
    r#"root ::= "a"{ 1 , 2 } ("b" "c"*){2} | "" "#,
    "root ::= part+\npart ::= [a-z]+ | \" \" | \"(\" root \")\"",
    "root ::= ws [a-c] root? ws\nws ::= ([ \\n] ws)?",
    r#"root ::= [^(]{0,3} ("(" root ")"){1,2} | [é-ü] "日本" | "#,
    "root ::= a b \".\"\na ::= b? \"x\"? | \"[\" a a \"]\"\nb ::= (\"y\" a){0} \"z\"*",
    r#"root ::= "the quick brown fox " ("jumps " root | "sleeps")"#,
];

#[test]
fn gbnf_takes_the_texts_that_llama_cpp_takes() {
    let (plugin, vocabulary) = (prepared("grammar"), engine().tokenizer().vocabulary());
    let (zeros, mut random) =
        (vec![0.0; vocabulary.size()], rand_chacha::ChaCha8Rng::seed_from_u64(1));
    // llama.cpp also allows a control token where its spelling fits, and the start of an overlong character.
    let is_comparable = |&token: &Token| {
        token == END || str::from_utf8(vocabulary.text(token)).is_ok_and(|text| !text.is_empty())
    };
    // To llama.cpp a NUL ends the text.
    let allowed = |logits: Vec<f32>| {
        Vec::from_iter(
            vocabulary
                .tokens()
                .filter(|&t| logits[t as usize] == 0.0 && !vocabulary.bytes(t).contains(&0)),
        )
    };
    for gbnf in GRAMMARS {
        for _ in 0..4 {
            let mut trial = Trial::start(&plugin, &json!({"gbnf": gbnf}), &[1])
                .unwrap_or_else(|error| panic!("{gbnf}: {error}"));
            let (mut oracle, mut text) =
                (LlamaSampler::grammar(oracle_model(), gbnf, "root").unwrap(), Vec::new());
            for _ in 0..14 {
                let (ours, theirs) =
                    (allowed(step(&mut trial, &zeros)), allowed(oracle_step(&mut oracle, &zeros)));
                let case = format!("{gbnf} after {:?}", String::from_utf8_lossy(&text));
                let is_theirs = |token: &&Token| theirs.binary_search(token).is_ok();
                let extra = ours.iter().find(|token| !is_theirs(token));
                assert_eq!(extra.map(|&token| vocabulary.bytes(token)), None, "{case}");
                // Where the text is forced, only its usual tokens are allowed.
                if ours.len() > 1 {
                    assert!(
                        ours.iter()
                            .copied()
                            .filter(is_comparable)
                            .eq(theirs.into_iter().filter(is_comparable)),
                        "{case}"
                    );
                }
                let weight =
                    |&token: &Token| 1.0 / (1 + vocabulary.bytes(token).len().pow(4)) as f64;
                let token = *ours.choose_weighted(&mut random, weight).unwrap();
                if vocabulary.is_end(token) {
                    break;
                }
                trial.accept(token).unwrap();
                oracle.accept(oracle_token(token));
                text.extend(vocabulary.bytes(token));
            }
        }
    }
}

fn request(params: Value, seed: u64) -> Value {
    json!({"prompt": FRANCE, "seed": seed, "max_tokens": 40, "plugins": [plugin("grammar", params)]})
}

#[test]
fn each_kind_of_grammar_holds_the_model() {
    let server = Server::start();
    let choices = [" Lyon", " Lyon, maybe", "a/b \"é\" \\ (x)\n", "//", ""];
    for seed in 0..4 {
        let text = |params| {
            let response = server.generate(&request(params, seed));
            assert_eq!(response["finish_reason"], "end");
            response["text"].as_str().unwrap().to_owned()
        };
        assert!(choices.contains(&&*text(json!({"choice": choices}))));
        assert_eq!(text(json!({"choice": [choices[2]]})), choices[2]);
        let code = text(json!({"regex": "^[0-9]{3}/[A-F]$"}));
        assert!(code[..3].parse::<u32>().is_ok() && ("/A"..="/F").contains(&&code[3..]), "{code}");
        let lark = "\u{feff}start: CITY \" is \" (\"big\" | \"old\")\r\nCITY: / (Paris|Lyon)/\r\n";
        let sentence = text(json!({"lark": lark}));
        assert!(
            [" Paris is big", " Paris is old", " Lyon is big", " Lyon is old"]
                .contains(&&*sentence)
        );
        assert_eq!(text(json!({"gbnf": "\u{feff}root ::= \"é\""})), "é");
    }
    let tokens = server
        .generate(&request(json!({"gbnf": "root ::= <|im_start|> <[300]> !<[301]>"}), 1))["tokens"]
        .take();
    assert!(tokens[0] == 1 && tokens[1] == 300 && tokens[2] != 301, "{tokens}");
}

#[test]
fn a_digit_in_a_regex_is_ascii() {
    let plugin = bytewise("grammar");
    let cases: [(&str, &[&str], &[&str]); 8] = [
        (r"\d/\d", &["0/9"], &["0/٣", "\u{1FBF8}/9"]),
        (r"\D", &["a", "٣"], &["3"]),
        (r"[a\d-]", &["a", "3", "-"], &["٣", "["]),
        (r"[^a\d]", &["b", "٣"], &["a", "3"]),
        (r"[^\D]", &["3"], &["a", "٣"]),
        (r"\\d\\\d", &[r"\d\3"], &[r"\3\3", r"\d\٣"]),
        (r"\p{Nd}", &["3", "٣", "\u{1FBF8}"], &["a"]),
        (r"\w\s", &["é\u{2003}", "٣ "], &["- "]),
    ];
    for (regex, valid, invalid) in cases {
        let mut speller = Speller::new(&plugin, json!({"regex": regex}));
        assert!(valid.iter().all(|text| speller.takes(text)), "{regex}");
        assert!(!invalid.iter().any(|text| speller.takes(text)), "{regex}");
    }
}

#[test]
fn it_takes_the_gbnf_that_people_write() {
    let plugin = bytewise("grammar");
    let (long, nested) = ("a".repeat(5000), "(".repeat(300) + &")".repeat(300));
    let cases: [(&str, &[&str], &[&str]); 9] = [
        (
            "root ::= \"a\"\r\n  | \"b\" # or\r\n\r\n| my_rule\r\nmy_rule ::= \"c\"",
            &["a", "b", "c"],
            &["", "ab"],
        ),
        ("  root ::= \"a\"\n      rest\n      \"c\"\n  rest\n    ::= 'b';\n", &["abc"], &["a"]),
        (r#"root ::= [\.\^] "\/\'" "x"{,2}"#, &["./'", "^/'xx"], &["a/'", "./'xxx"]),
        ("root ::= [a-z]{0,5000}", &[&long], &[&format!("{long}a")]),
        (
            r#"root ::= [a-z]{0,5000} | "(" root ")""#,
            &[&long, &nested],
            &[&format!("{long}a"), &nested[1..]],
        ),
        (
            "root ::= root \"+\" term | term\nterm ::= term \"*\" [0-9] | [0-9]",
            &["1+2*3+4"],
            &["1+", "+1"],
        ),
        (
            "root ::= other \"a\" | \"x\"\nother ::= root \"b\" | other",
            &["x", "xbaba"],
            &["xb", "xa"],
        ),
        (r#"root ::= root root | "(" root ")" | """#, &["", "(())()"], &["(()", ")("]),
        (r#"root ::= "a" root "a" | "b" root "b" | """#, &["abba", "aaaaaa"], &["abab", "aaa"]),
    ];
    for (gbnf, valid, invalid) in cases {
        let mut speller = Speller::new(&plugin, json!({"gbnf": gbnf}));
        assert!(valid.iter().all(|text| speller.takes(text)), "{gbnf}");
        assert!(!invalid.iter().any(|text| speller.takes(text)), "{gbnf}");
    }
}

#[test]
fn a_range_of_tokens_never_ends_the_text_early() {
    let (plugin, zeros) = (prepared("grammar"), vec![0.0; 49152]);
    for params in [
        json!({"gbnf": "root ::= (!<|im_start|>)* <|im_start|>"}),
        json!({"lark": "start: <[^1]>* <|im_start|>"}),
    ] {
        let mut trial = Trial::start(&plugin, &params, &[1]).unwrap();
        for (token, end) in [(300, BANNED), (1, BANNED), (END, 0.0)] {
            assert_eq!(step(&mut trial, &zeros)[END as usize], end, "{params}");
            trial.accept(token).unwrap();
        }
    }
}

#[test]
fn a_lexeme_that_llguidance_cant_roll_back_is_right_after_a_rewind() {
    let params = json!({"lark": "start: a \"[temperature=3]\"\na[max_tokens=9]: /[a-z ]+/"});
    succeeds(logitbox().args(["plugin", "check", &format!("grammar={params}")]));
}

#[test]
fn a_grammar_that_cant_be_enforced_is_refused_with_the_reason() {
    let server = Server::start();
    let deep = format!("root ::= {}\"a\"{}", "(".repeat(5000), ")".repeat(5000));
    for (params, word) in [
        (json!({}), "exactly one"),
        (json!({"choice": []}), "choice"),
        (json!({"regex": "(a"}), "unclosed"),
        (json!({"regex": "a(?=b)"}), "look-around"),
        (json!({"regex": r"[+-\d]"}), "range"),
        (json!({"lark": "start: missing"}), "missing"),
        (json!({"lark": "start: a\na[temperature\t=0.1]: /a+/"}), "temperature"),
        (json!({"gbnf": "root ::= \"a\"\nb = \"b\""}), "line 2, column 3: expected `::=`"),
        (json!({"gbnf": "root ::= \"a"}), "ends inside"),
        (json!({"gbnf": "root ::= other"}), "no rule `other`"),
        (json!({"gbnf": "top ::= \"a\""}), "no rule `root`"),
        (json!({"gbnf": "root ::= \"a\"\nroot ::= \"b\""}), "twice"),
        (json!({"gbnf": "root ::= [z-a]"}), "backwards"),
        (json!({"gbnf": "root ::= \"\\q\""}), "escape"),
        (json!({"gbnf": "root ::= \"a\"{9999999999999}"}), "100000000"),
        (json!({"gbnf": "root ::= <no such token>"}), "not one token"),
        (json!({"gbnf": deep}), "nested"),
        (json!({"gbnf": format!("root ::= \"a\"{}", "?".repeat(5000))}), "nested"),
    ] {
        server.post(&request(params, 1)).error(400, "invalid_params", &[word]);
    }
}
