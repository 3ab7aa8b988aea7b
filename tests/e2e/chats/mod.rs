//! Chats on tiny models, each with a small template in the manner of one family.

mod prompts;
mod reasoning;
mod scopes;
mod tools;

use logitbox_engine::Token;
use tempfile::NamedTempFile;

use crate::support::*;
use tools::{CALL_CONTROLS, CALL_TAGS, CALL_WORDS};

const FAMILIES: [&str; 7] = ["qwen", "r1", "mistral", "harmony", "gemma4", "granite", "gemma2"];

const CONTROLS: [&str; 16] = [
    "<|im_start|>",
    "<|im_end|>",
    "[INST]",
    "[/INST]",
    "[THINK]",
    "[/THINK]",
    "<|turn>",
    "<turn|>",
    "<|channel>",
    "<channel|>",
    "<|start|>",
    "<|channel|>",
    "<|message|>",
    "<|end|>",
    "<|return|>",
    "<|call|>",
];
const ADDED: [&str; 3] = ["<think>", "</think>", "<table>"];

/// Pieces of tags, some of which run on into the text beside them.
const WORDS: [&str; 20] = [
    " ",
    "\n\n",
    "</",
    "think",
    "<th",
    "ink>",
    ">\n",
    ">{",
    ">No",
    ".</",
    "><",
    "response",
    "resp",
    "onse>",
    "thought",
    "ought\n",
    "analysis",
    "fin",
    "final",
    "assistant",
];

/// One server with a model for each family. They share a vocabulary, so a plugin is prepared once.
struct Chats {
    server: Server,
    spellings: Vec<Vec<u8>>,
    _files: Vec<NamedTempFile>,
}

fn template_of(family: &str) -> String {
    std::fs::read_to_string(repository().join(format!("tests/e2e/chats/templates/{family}.jinja")))
        .unwrap()
}

fn model_with(family: &str, suppressed: &[Token]) -> NamedTempFile {
    model_of(&template_of(family), suppressed)
}

fn model_of(template: &str, suppressed: &[Token]) -> NamedTempFile {
    let (controls, added) =
        ([&CONTROLS[..], &CALL_CONTROLS].concat(), [&ADDED[..], &CALL_TAGS].concat());
    tiny_model::write_chat(
        [&controls, &added, &[&WORDS[..], &CALL_WORDS].concat()],
        template,
        suppressed,
    )
}

impl Chats {
    fn start() -> Self {
        Self::configured("")
    }

    fn configured(config: &str) -> Self {
        Self::of_templates(FAMILIES.map(|family| (family, template_of(family))).into(), config)
    }

    fn of_templates(templates: Vec<(&str, String)>, config: &str) -> Self {
        let files = Vec::from_iter(templates.iter().map(|(_, template)| model_of(template, &[])));
        let table = |((name, _), file): (&(&str, _), &NamedTempFile)| {
            format!("[[models]]\nname = '{name}'\nsource = '{}'\n", file.path().display())
        };
        let tables: String = templates.iter().zip(&files).map(table).collect();
        let server = Server::with_model(
            files[0].path(),
            &format!("{tables}[server]\nmax_loaded = 20\n{config}"),
        );
        let spellings = column(&server.get("/v1/vocabulary")["tokens"], "bytes");
        Self { spellings: serde_json::from_value(spellings.into()).unwrap(), server, _files: files }
    }

    /// The last of those that are spelled so, which for a byte is never a control token.
    fn token(&self, spelling: &str) -> Token {
        self.spellings.iter().rposition(|own| own == spelling.as_bytes()).unwrap() as Token
    }

    /// Each tag as its own token, and all else byte by byte.
    fn spell(&self, text: &str) -> Vec<Token> {
        self.cut(text, |fitting| {
            *fitting.iter().find(|token| is_tag(**token)).unwrap_or(&fitting[0])
        })
    }

    /// `choose` gets the tokens that could come next, in order of id.
    fn cut(&self, text: &str, mut choose: impl FnMut(&[Token]) -> Token) -> Vec<Token> {
        let (mut rest, mut tokens) = (text.as_bytes(), Vec::new());
        while !rest.is_empty() {
            let fitting = (0..).zip(&self.spellings).filter(|(_, own)| rest.starts_with(own));
            let token = choose(&Vec::from_iter(fitting.map(|(token, _)| token)));
            rest = &rest[self.spellings[token as usize].len()..];
            tokens.push(token);
        }
        tokens
    }

    /// The plugin that makes the model write this, and then end.
    fn writing(&self, text: &str) -> Value {
        writing(&self.spell(text))
    }

    /// The text of the prompt for a request's fields.
    #[track_caller]
    fn prompt(&self, model: &str, fields: Value) -> String {
        let reply = self.server.ask("tokenize", &with(json!({"model": model}), fields)).ok();
        reply["text"].as_str().unwrap().into()
    }

    /// The native reply to one question.
    #[track_caller]
    fn ask(&self, model: &str, fields: Value) -> Value {
        self.server.generate(&with(
            json!({"model": model, "messages": turns(&["user:a"]), "seed": 1}),
            fields,
        ))
    }
}

fn is_tag(token: Token) -> bool {
    (token as usize) < 3 + CONTROLS.len() + CALL_CONTROLS.len() + ADDED.len() + CALL_TAGS.len()
}

fn writing(tokens: &[Token]) -> Value {
    plugin("scripted", json!({"steps": Vec::from_iter(tokens.chunks(1))}))
}

/// Messages, each written as `role:content`.
fn turns(turns: &[&str]) -> Value {
    let parts = turns.iter().map(|turn| turn.split_once(':').unwrap());
    parts.map(|(role, content)| json!({"role": role, "content": content})).collect()
}

/// A native reply's reasoning and answer.
fn parts(reply: &Value) -> [&str; 2] {
    ["reasoning", "answer"].map(|part| reply[part].as_str().unwrap_or_else(|| panic!("{reply}")))
}

/// What a model of this family writes for this reasoning and answer, when it is told to reason.
fn reply_of(family: &str, reasoning: &str, answer: &str) -> String {
    match family {
        "qwen" => format!("<think>\n{reasoning}\n</think>\n\n{answer}"),
        "r1" => format!("{reasoning}\n</think>\n\n{answer}"),
        "mistral" => format!("[THINK]{reasoning}[/THINK]{answer}"),
        "harmony" => format!(
            "<|channel|>analysis<|message|>{reasoning}<|end|><|start|>assistant<|channel|>final<|message|>{answer}"
        ),
        "gemma4" => format!("<|channel>thought\n{reasoning}\n<channel|>{answer}"),
        "granite" => format!("<think>{reasoning}</think><response>{answer}</response>"),
        _ => panic!("{family} doesn't reason"),
    }
}
