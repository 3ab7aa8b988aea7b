//! Native llguidance, with its default settings, on the model's tokenizer.

use std::sync::Arc;

use anyhow::Result;
use llguidance::ParserFactory;
use llguidance::toktrie::{TokEnv, TokRxInfo, TokTrie, TokenizerEnv};
use logitbox_engine::{Token, Tokenizer};

struct Environment {
    trie: TokTrie,
    tokenizer: Arc<Tokenizer>,
}

impl TokenizerEnv for Environment {
    fn tok_trie(&self) -> &TokTrie {
        &self.trie
    }

    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<Token> {
        self.trie.tokenize_with_greedy_fallback(bytes, |text| {
            self.tokenizer.spell(text).unwrap_or_default()
        })
    }
}

pub fn factory(tokenizer: &Arc<Tokenizer>) -> Result<ParserFactory> {
    let vocabulary = tokenizer.vocabulary();
    let spelling = |token| match vocabulary.text(token) {
        [] => [&[TokTrie::SPECIAL_TOKEN_MARKER], vocabulary.bytes(token)].concat(),
        text => text.to_vec(),
    };
    let spellings: Vec<_> = vocabulary.tokens().map(spelling).collect();
    let info = TokRxInfo::new(spellings.len() as u32, vocabulary.end_tokens()[0]);
    let trie = TokTrie::from(&info, &spellings);
    let environment: TokEnv = Arc::new(Environment { trie, tokenizer: Arc::clone(tokenizer) });
    let mut factory = ParserFactory::new_simple(&environment)?;
    factory.quiet();
    Ok(factory)
}
