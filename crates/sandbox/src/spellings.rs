//! Remembers how short texts were tokenized. A grammar asks about the same punctuation at every
//! field, and llama.cpp compiles a regex each time.

use std::collections::HashMap;

use logitbox_engine::{Token, Tokenizer};

const LONGEST_TEXT: usize = 32;
const MOST_TEXTS: usize = 64;

/// One instance's own, or the time of a call would show what other clients have asked.
#[derive(Default)]
pub(crate) struct Spellings(HashMap<String, Vec<Token>>);

impl Spellings {
    pub fn spell(&mut self, tokenizer: &Tokenizer, text: String) -> Result<Vec<Token>, String> {
        if let Some(tokens) = self.0.get(&text) {
            return Ok(tokens.clone());
        }
        let tokens = tokenizer.spell(&text).map_err(|error| error.to_string())?;
        if text.len() <= LONGEST_TEXT && self.0.len() < MOST_TEXTS {
            self.0.insert(text, tokens.clone());
        }
        Ok(tokens)
    }
}

#[test]
fn texts_are_spelled_the_same_each_time_and_few_are_kept() {
    // Its tokens are the bytes.
    let tokenizer = Tokenizer::made_up(259).unwrap();
    let mut spellings = Spellings::default();
    let texts = ["long".repeat(9)].into_iter().chain((0..100).map(|number| number.to_string()));
    for text in texts.clone().chain(texts) {
        let bytes = text.bytes().map(Token::from).collect();
        assert_eq!(spellings.spell(&tokenizer, text), Ok(bytes));
    }
    assert_eq!(spellings.0.len(), MOST_TEXTS);
    assert!(spellings.0.keys().all(|text| text.len() <= LONGEST_TEXT));
}
