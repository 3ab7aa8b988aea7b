//! Runs a plugin natively, in `cargo test`, on a small vocabulary and without a model.
//!
//! Token `b` is the byte `b`, [`END`] ends a generation, and [`use_words`] adds tokens after it.
//! [`use_model`] stands in for the model where a plugin has companions, watches layers or searches.

pub(crate) mod branches;
mod model;

use std::cell::RefCell;

use model::MODEL;
pub use model::{Ask, Declared, LAYERS, STATE_WIDTH, declared, use_model, use_sample};
use serde_json::Value;

use crate::driver::Driver;
use crate::{Branch, FinishReason, Logits, Plugin, Result, Search, Token, Verdict, vocab};

/// The end token, which is also the only control token.
pub const END: Token = 256;

#[derive(Default)]
struct TestHost {
    words: Vec<Vec<u8>>,
    random: std::collections::VecDeque<f64>,
    emitted: Vec<Value>,
}

thread_local! {
    static HOST: RefCell<TestHost> = RefCell::default();
}

/// Sets this thread's further tokens, and returns their ids.
pub fn use_words<const N: usize>(words: [&str; N]) -> [Token; N] {
    HOST.with_borrow_mut(|host| host.words = words.map(|word| word.into()).into());
    std::array::from_fn(|index| END + 1 + index as Token)
}

/// Sets the numbers that `host::random` gives next on this thread.
pub fn use_random(numbers: impl IntoIterator<Item = f64>) {
    HOST.with_borrow_mut(|host| host.random = numbers.into_iter().collect());
}

/// Makes the calls that the server would.
pub struct Harness<P>(Driver<P>);

impl<P: Plugin> Harness<P> {
    /// Runs `prepare` and `start`.
    pub fn start(params: &Value, prompt: &[Token]) -> Result<Self> {
        Self::start_for(256, params, prompt)
    }

    fn start_for(max_tokens: usize, params: &Value, prompt: &[Token]) -> Result<Self> {
        P::prepare()?;
        MODEL.with_borrow_mut(|model| {
            (model.declared, model.prompt) = (Declared::default(), prompt.into())
        });
        Driver::start(&params.to_string(), prompt.to_vec(), max_tokens).map(Self)
    }

    pub fn draft(&mut self) -> Vec<Token> {
        self.0.plugin.draft(&self.0.sequence)
    }

    /// Steps on logits that are all 0.
    pub fn step(&mut self) -> Result<Logits> {
        self.step_on(vec![0.0; vocab::size()])
    }

    pub fn step_on(&mut self, logits: Vec<f32>) -> Result<Logits> {
        MODEL.with_borrow_mut(|model| model.generated = self.0.sequence.generated().into());
        self.0.step(logits)
    }

    /// Returns the verdict without acting on it.
    pub fn accept(&mut self, token: Token) -> Result<Verdict> {
        self.0.accept(token)
    }

    pub fn rewind(&mut self, count: usize) -> Result<()> {
        self.0.rewind(count)
    }

    /// Runs `finish`, and returns all that was emitted on this thread.
    pub fn finish(mut self, reason: FinishReason) -> Vec<Value> {
        self.0.plugin.finish(&self.0.sequence, reason);
        HOST.with_borrow_mut(|host| std::mem::take(&mut host.emitted))
    }
}

/// Runs a search on this thread's model, and returns the tokens that it commits.
pub fn search<S: Search>(
    params: &Value,
    prompt: &[Token],
    max_tokens: usize,
) -> Result<Vec<Token>> {
    let mut harness = Harness::<S>::start_for(max_tokens, params, prompt)?;
    branches::TREE.set(branches::Tree::new(max_tokens));
    crate::search::IS_COMMITTED.set(false);
    harness.0.plugin.search(Branch(0))?;
    branches::TREE.take().result.ok_or("it committed no branch".into())
}

/// The host's interfaces, natively.
pub(crate) mod imports {
    pub(crate) use super::branches;
    pub(crate) use super::model::{companions, layers, prompt, request, steering};
    use super::{END, HOST, Token};

    pub fn vocab_size() -> u32 {
        END + 1 + HOST.with_borrow(|host| host.words.len() as u32)
    }

    pub fn token_bytes(token: Token) -> Vec<u8> {
        match token {
            ..END => vec![token as u8],
            END => b"<end>".to_vec(),
            _ => HOST.with_borrow(|host| host.words[(token - END - 1) as usize].clone()),
        }
    }

    pub fn is_control(token: Token) -> bool {
        token == END
    }

    pub fn end_tokens() -> Vec<Token> {
        vec![END]
    }

    pub fn tokenize(text: &str) -> Result<Vec<Token>, String> {
        let (mut rest, mut tokens) = (text.as_bytes(), Vec::new());
        while let Some(&byte) = rest.first() {
            let words = (END + 1..vocab_size()).filter(|&w| rest.starts_with(&token_bytes(w)));
            let longest = words.max_by_key(|&word| token_bytes(word).len());
            let token = longest.unwrap_or(byte.into());
            rest = &rest[token_bytes(token).len()..];
            tokens.push(token);
        }
        Ok(tokens)
    }

    pub fn random() -> f64 {
        let next = HOST.with_borrow_mut(|host| host.random.pop_front());
        next.expect("give the test its random numbers with `testing::use_random`")
    }

    pub fn emit(json: &str) {
        let value = serde_json::from_str(json).expect("`host::emit` writes JSON");
        HOST.with_borrow_mut(|host| host.emitted.push(value));
    }

    pub fn log(message: &str) {
        eprintln!("{message}");
    }
}
