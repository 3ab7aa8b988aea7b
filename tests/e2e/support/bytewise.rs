//! A bundled plugin on a vocabulary of single bytes, so that a test can spell any text.

use std::sync::Arc;

use logitbox_engine::{Logits, StageError, Token, Tokenizer, Verdict};
use logitbox_sandbox::{PreparedPlugin, Trial};
use rand::Rng;
use rand_chacha::ChaCha8Rng;

use super::Value;
use super::sandbox::{prepared_for, step};

const SIZE: usize = 259;
const END: Token = 256;

pub fn bytewise(name: &str) -> PreparedPlugin {
    prepared_for(name, &Arc::new(Tokenizer::made_up(SIZE).unwrap()))
}

pub struct Speller<'a> {
    plugin: &'a PreparedPlugin,
    params: Value,
    trial: Trial,
}

#[derive(Debug, Default)]
pub struct Written {
    pub text: String,
    /// The text of the longest hold.
    pub most_held: String,
    pub rewinds: usize,
    pub has_ended: bool,
}

impl<'a> Speller<'a> {
    pub fn start(plugin: &'a PreparedPlugin, params: Value) -> Result<Self, StageError> {
        Ok(Self { trial: Trial::start(plugin, &params, &[1])?, plugin, params })
    }

    #[track_caller]
    pub fn new(plugin: &'a PreparedPlugin, params: Value) -> Self {
        Self::start(plugin, params.clone()).unwrap_or_else(|error| panic!("{params}: {error}"))
    }

    /// Whether the text and an end token get through, with no ban and no rewind.
    pub fn takes(&mut self, text: &str) -> bool {
        let tokens = Vec::from_iter(text.bytes().map(Token::from).chain([END]));
        let mut taken = 0;
        while tokens
            .get(taken)
            .is_some_and(|&next| step(&mut self.trial, &[0.0; SIZE])[next as usize] == 0.0)
        {
            if let Verdict::Rewind(_) = self.trial.accept(tokens[taken]).unwrap() {
                self.start_over();
                return false;
            }
            taken += 1;
        }
        if taken > 0 {
            self.trial.rewind(taken).unwrap();
        }
        taken == tokens.len()
    }

    /// As a greedy model that wants the first of these texts that it still can have.
    pub fn write(&mut self, wishes: &[&str]) -> Result<Written, StageError> {
        self.generate(2000, |so_far| {
            let mut logits = [-200.0; SIZE];
            for (rank, wish) in wishes.iter().enumerate().rev() {
                if let Some(rest) = wish.as_bytes().strip_prefix(so_far) {
                    logits[rest.first().map_or(END as usize, |&byte| byte.into())] = -(rank as f32);
                }
            }
            logits
        })
    }

    /// As a model that draws at random, and most often from `favourites`.
    pub fn babble(
        &mut self,
        favourites: &str,
        most: usize,
        random: &mut ChaCha8Rng,
    ) -> Result<Written, StageError> {
        self.generate(most, |_| {
            std::array::from_fn(|token| {
                let is_liked = token == END as usize
                    || favourites.bytes().any(|byte| usize::from(byte) == token);
                let gumbel = -(-random.random_range(1e-9..1.0f32).ln()).ln();
                gumbel.min(20.0) + if is_liked { 6.0 } else { 0.0 }
            })
        })
    }

    fn generate(
        &mut self,
        most: usize,
        model: impl FnMut(&[u8]) -> [f32; SIZE],
    ) -> Result<Written, StageError> {
        let written = self.follow(most, model);
        self.start_over();
        written
    }

    fn follow(
        &mut self,
        most: usize,
        mut model: impl FnMut(&[u8]) -> [f32; SIZE],
    ) -> Result<Written, StageError> {
        let (mut written, mut text, mut holds) = (Written::default(), Vec::new(), vec![0]);
        while text.len() < most && !written.has_ended {
            let mut logits = Logits::new(&model(&text)).unwrap();
            self.trial.step(&mut logits)?;
            let values = &logits.values()[..=END as usize];
            let best =
                (0..values.len()).rev().max_by(|&a, &b| values[a].total_cmp(&values[b])).unwrap();
            if values[best] == f32::NEG_INFINITY {
                return Err(StageError::Failed("it banned every token".into()));
            }
            match self.trial.accept(best as Token)?.check(holds[text.len()])? {
                Verdict::Rewind(count) => {
                    self.trial.rewind(count)?;
                    text.truncate(text.len() + 1 - count);
                    holds.truncate(text.len() + 1);
                    written.rewinds += 1;
                }
                _ if best == END as usize => written.has_ended = true,
                verdict => {
                    text.push(best as u8);
                    holds.push(verdict.hold());
                    written.has_ended = verdict == Verdict::Stop;
                    if verdict.hold() > written.most_held.len() {
                        written.most_held =
                            String::from_utf8_lossy(&text[text.len() - verdict.hold()..]).into();
                    }
                }
            }
        }
        Ok(Written { text: String::from_utf8_lossy(&text).into(), ..written })
    }

    /// A plugin remembers its own rewinds.
    fn start_over(&mut self) {
        self.trial = Trial::start(self.plugin, &self.params, &[1]).unwrap();
    }
}
