use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::{Logits, Result, Sequence, Token};

/// A sampler. One value serves one sequence, and is read from the request's params.
///
/// Mark fields that are state, not params, with `#[serde(skip)]`. State that follows from
/// [`Sequence`] needs no field, and is right after a rewind by itself.
pub trait Plugin: DeserializeOwned + JsonSchema + 'static {
    /// Runs once per model. Every sequence begins with the statics that this filled.
    fn prepare() -> Result<()> {
        Ok(())
    }

    /// Checks the params. An error here is reported as the client's mistake.
    fn start(&mut self, _sequence: &Sequence) -> Result<()> {
        Ok(())
    }

    /// A guess at the next tokens. It may be skipped, so it must not change what the others do.
    fn draft(&mut self, _sequence: &Sequence) -> Vec<Token> {
        Vec::new()
    }

    /// Changes the next token's logits.
    fn step(&mut self, _sequence: &Sequence, _logits: &mut Logits) -> Result<()> {
        Ok(())
    }

    /// Gets the token that was drawn, an end token too. `sequence` already ends with it.
    fn accept(&mut self, _sequence: &Sequence, _token: Token) -> Result<Verdict> {
        Ok(Verdict::Proceed)
    }

    /// This plugin or another took back `removed`, which `sequence` no longer has.
    fn rewind(&mut self, _sequence: &Sequence, _removed: &[Token]) -> Result<()> {
        Ok(())
    }

    /// The generation ended without error. A last chance to emit.
    fn finish(&mut self, _sequence: &Sequence, _reason: FinishReason) {}
}

/// Among all plugins the longest rewind wins, else a stop, else the longest hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Proceed,
    /// Go on, but keep this many of the newest tokens from the client, so that they can be rewound.
    Hold(usize),
    /// Take back this many: the token just accepted, and at most those held before it.
    Rewind(usize),
    /// End the generation after this token.
    Stop,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FinishReason {
    EndToken,
    Length,
    StopString,
    Plugin,
}
