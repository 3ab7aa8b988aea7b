//! A sequence whose tokens are all given. It keeps what was asked of each position, and no more.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::{Origin, Progress, Sequence, Strand, Taps, Task};
use crate::backend::{Backend, FINAL_LAYER};
use crate::cache::Claim;
use crate::sampling::distribution::Distribution;
use crate::sampling::logits::check_model_output;
use crate::{Argument, Error, LayerStates, Positions, Reading, ScoredToken, Token};

/// An answer in the making.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Answer {
    Logits {
        /// Whose state goes through the model's head, in place of the last one's.
        layer: Option<usize>,
        values: Vec<f32>,
    },
    Scores {
        continuation: Vec<Token>,
        alternatives: usize,
        scored: Vec<ScoredToken>,
    },
    States {
        positions: Positions,
        states: Vec<LayerStates>,
    },
    /// The sum of the outputs that are pooled, and their number.
    Embedding {
        pooling: Pooling,
        sum: Vec<f64>,
        count: usize,
    },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Pooling {
    Mean,
    Last,
}

type Outcome = Result<Reading<Answer>, Error>;

pub(crate) struct Reader {
    /// Both are gone once the answer is sent.
    pending: Option<(Answer, oneshot::Sender<Outcome>)>,
}

impl Reader {
    pub fn start(
        answer: Answer,
        context: Vec<Token>,
        origin: Origin,
        cache: bool,
        window: usize,
    ) -> Result<(Box<Sequence>, oneshot::Receiver<Outcome>), Error> {
        super::check_length(&context, window)?;
        let mut progress = Progress::new(origin, context.len());
        let mut strand = Strand::new((0, 0), context, Claim::new(&progress.origin, cache), true);
        match &answer {
            Answer::Scores { continuation, .. } => {
                strand.tokens.extend(continuation);
                super::check_room(strand.tokens.len(), window)?;
                // Nothing is asked about what follows the last token.
                strand.tokens.pop();
            }
            Answer::States { positions: Positions::All, .. }
            | Answer::Embedding { pooling: Pooling::Mean, .. } => strand.first_wanted = 0,
            Answer::States { .. } | Answer::Embedding { .. } | Answer::Logits { .. } => {}
        }
        let states = match &answer {
            Answer::Logits { layer, .. } => layer.iter().copied().collect(),
            Answer::Scores { .. } => [].into(),
            Answer::States { states, .. } => states.iter().map(|own| own.layer).collect(),
            Answer::Embedding { .. } => [FINAL_LAYER].into(),
        };
        strand.taps = Arc::new(Taps { states, ..Taps::default() });
        progress.strands.push(strand);
        let (sender, receiver) = oneshot::channel();
        let task = Task::Read(Self { pending: Some((answer, sender)) });
        Ok((Box::new(Sequence { progress, task }), receiver))
    }

    pub(super) fn is_abandoned(&self) -> bool {
        self.pending.as_ref().is_none_or(|(_, sender)| sender.is_closed())
    }

    pub(super) fn fail(&mut self, progress: &mut Progress, error: Error) {
        self.end(progress, Err(error));
    }

    /// Reads these rows of the last batch, which are its next positions.
    pub fn read(&mut self, progress: &mut Progress, rows: &[usize], backend: &impl Backend) {
        progress.begin_turn();
        let Some((answer, _)) = &mut self.pending else {
            return;
        };
        let outcome = answer.add(rows, backend);
        progress.strands[0].first_wanted += rows.len();
        if outcome.is_err() || !progress.strands[0].is_due() {
            self.end(progress, outcome);
        }
    }

    fn end(&mut self, progress: &mut Progress, outcome: Result<(), Error>) {
        progress.end();
        if let Some((value, sender)) = self.pending.take() {
            let (usage, timings) = (progress.usage.clone(), progress.timings());
            // Fails only if the client has left.
            let _ = sender.send(outcome.map(|()| Reading { value, usage, timings }));
        }
    }
}

impl Answer {
    fn add(&mut self, rows: &[usize], backend: &impl Backend) -> Result<(), Error> {
        let mut logits = rows.iter().map(|&row| backend.logits(row));
        match self {
            Self::Logits { layer: None, values } => {
                values.extend(logits.flatten());
                check_model_output(values)
            }
            Self::Logits { layer: Some(layer), values } => {
                let refusal = |why: String| Error::invalid(Argument::Layer, why);
                let state =
                    backend.state(*layer, rows[0]).ok_or_else(|| refusal(hidden(*layer)))?;
                *values = backend.through_head(&[state]).map_err(refusal)?.remove(0);
                check_model_output(values)
            }
            Self::Scores { continuation, alternatives, scored } => logits.try_for_each(|logits| {
                check_model_output(logits)?;
                let token = continuation[scored.len()];
                scored.push(Distribution::new(logits).score(token, *alternatives));
                Ok(())
            }),
            Self::States { states, .. } => states.iter_mut().try_for_each(|states| {
                let LayerStates { layer, values, .. } = states;
                for &row in rows {
                    let refusal = || Error::invalid(Argument::Layers, hidden(*layer));
                    values.extend(backend.state(*layer, row).ok_or_else(refusal)?);
                }
                Ok(())
            }),
            Self::Embedding { sum, count, .. } => rows.iter().try_for_each(|&row| {
                let state = backend.state(FINAL_LAYER, row).filter(|own| own.len() == sum.len());
                let state = state.ok_or_else(|| {
                    Error::invalid(Argument::Model, "it hides the output that embeddings need")
                })?;
                if !state.iter().all(|value| value.is_finite()) {
                    return Err(Error::Internal("the model's output isn't finite".into()));
                }
                sum.iter_mut().zip(state).for_each(|(sum, &value)| *sum += f64::from(value));
                *count += 1;
                Ok(())
            }),
        }
    }
}

fn hidden(layer: usize) -> String {
    format!("in this model, layer {layer} has no single state per token")
}
