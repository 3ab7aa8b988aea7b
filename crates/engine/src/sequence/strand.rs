//! One list of tokens that the model evaluates for a sequence. Most sequences have one, and a search
//! or a companion adds more.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::backend::Backend;
use crate::cache::Claim;
use crate::{BranchId, Error, Steering, Token};

/// A branch, and 0 for its own tokens or else one more than a companion's index.
pub(crate) type StrandId = (BranchId, usize);

pub(crate) struct Strand {
    pub id: StrandId,
    pub tokens: Vec<Token>,
    /// A guess at what follows `tokens`. The scheduler cuts it to what it evaluates.
    pub draft: Vec<Token>,
    /// The first position whose output is still needed, or the length. No cache can stand in for it.
    pub first_wanted: usize,
    pub claim: Claim,
    pub taps: Arc<Taps>,
    pub output: Output,
}

/// What a strand does to the model's layers, and reads from them.
#[derive(Debug, Default)]
pub(crate) struct Taps {
    pub steering: Arc<Steering>,
    pub states: BTreeSet<usize>,
    pub layer_logits: BTreeSet<usize>,
}

/// A copy of a pass's results, for a turn that may outlast the next pass.
#[derive(Default)]
pub(crate) struct Output {
    /// After the tokens and after each token of the draft. Further rows are empty.
    pub logits: Vec<Vec<f32>>,
    pub states: BTreeMap<usize, Arc<[f32]>>,
    pub layer_logits: BTreeMap<usize, Arc<[f32]>>,
}

impl Strand {
    /// If it `is_due`, it wants the output after its last token.
    pub fn new(id: StrandId, tokens: Vec<Token>, claim: Claim, is_due: bool) -> Self {
        let first_wanted = tokens.len() - usize::from(is_due);
        let (draft, taps, output) = Default::default();
        Self { id, tokens, draft, first_wanted, claim, taps, output }
    }

    pub fn is_due(&self) -> bool {
        self.first_wanted < self.tokens.len()
    }

    /// The tokens whose output it doesn't need.
    pub fn context(&self) -> &[Token] {
        &self.tokens[..self.first_wanted]
    }

    /// Copies these rows of the last batch, which are all that it wanted.
    pub fn receive(&mut self, rows: &[usize], backend: &impl Backend) -> Result<(), Error> {
        let Output { logits, states, layer_logits } = &mut self.output;
        logits.resize_with(logits.len().max(rows.len()), Vec::new);
        logits.iter_mut().for_each(Vec::clear);
        for (buffer, &row) in logits.iter_mut().zip(rows) {
            buffer.extend_from_slice(backend.logits(row));
        }
        self.first_wanted = self.tokens.len();

        let hidden = || Error::Internal("the model didn't show a layer".into());
        let state = |layer: &usize| backend.state(*layer, rows[0]).ok_or_else(hidden);
        for layer in &self.taps.states {
            states.insert(*layer, state(layer)?.into());
        }
        if !self.taps.layer_logits.is_empty() {
            let early: Vec<_> =
                self.taps.layer_logits.iter().map(state).collect::<Result<_, _>>()?;
            let rows = backend.through_head(&early).map_err(Error::Internal)?;
            let rows = rows.into_iter().map(Arc::from);
            *layer_logits = self.taps.layer_logits.iter().copied().zip(rows).collect();
        }
        Ok(())
    }
}

impl Taps {
    pub fn read_layers(&self) -> impl Iterator<Item = usize> {
        self.states.iter().chain(&self.layer_logits).copied()
    }

    pub fn is_empty(&self) -> bool {
        self.steering.is_empty() && self.states.is_empty() && self.layer_logits.is_empty()
    }
}
