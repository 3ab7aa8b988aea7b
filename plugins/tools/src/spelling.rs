//! Between a format's letters and the model's tokens.

use logitbox_calls::{Letter, Letters};
use logitbox_constraint::llguidance::toktrie::TrieNode;
use logitbox_constraint::tokenizer;
use logitbox_sdk::prelude::*;

pub fn control_token(spelling: &str) -> Option<Token> {
    tokenizer().tok_trie().get_special_token(spelling)
}

pub fn letters_of(token: Token) -> Letters {
    match vocab::text(token) {
        text if text.is_empty() => vec![Letter::Control(token)],
        text => Letter::of_bytes(&text),
    }
}

/// The usual tokens, up to the first letter that is left open.
pub fn tokens_of(letters: &[Letter]) -> Vec<Token> {
    let mut tokens = Vec::new();
    for run in letters.chunk_by(|one, next| one.byte().is_some() && next.byte().is_some()) {
        match run[0] {
            Letter::Control(token) => tokens.push(token),
            Letter::Alphanumeric => break,
            Letter::Byte(_) => {
                let bytes = Vec::from_iter(run.iter().filter_map(|letter| letter.byte()));
                tokens.extend(tokenizer().tokenize_bytes(&bytes));
            }
        }
    }
    tokens
}

/// Every token that begins one of the ways, and doesn't go past it.
pub fn first_tokens(ways: &[Letters]) -> Vec<Token> {
    let mut tokens = Vec::new();
    for way in ways {
        match way.first() {
            Some(&Letter::Control(token)) => tokens.push(token),
            _ => descend(tokenizer().tok_trie().root(), way, &mut tokens),
        }
    }
    tokens
}

fn descend(node: &TrieNode, way: &[Letter], tokens: &mut Vec<Token>) {
    let Some((first, rest)) = way.split_first() else {
        return;
    };
    let children = tokenizer().tok_trie().node_children(node);
    for child in children.filter(|child| first.takes(Letter::Byte(child.byte()))) {
        tokens.extend(child.token_id());
        descend(child, rest, tokens);
    }
}

pub fn shared_start(ways: &[Letters]) -> &[Letter] {
    let shared = ways.iter().map(Vec::as_slice).reduce(|start, way| {
        &start[..start.iter().zip(way).take_while(|(one, other)| one == other).count()]
    });
    shared.unwrap_or_default()
}
