//! A sequence whose tokens are all given. It keeps what was asked of each position, and no more.

use tokio::sync::oneshot;

use super::{Origin, Progress, Sequence, Task};
use crate::backend::{Backend, FINAL_LAYER};
use crate::sampling::distribution::Distribution;
use crate::sampling::logits::check_model_output;
use crate::{Argument, Error, LayerStates, Positions, Reading, ScoredToken, Token};

/// An answer in the making.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Answer {
    Logits(Vec<f32>),
    Scores {
        continuation: Vec<Token>,
        alternatives: usize,
        scored: Vec<ScoredToken>,
    },
    States {
        layers: Vec<usize>,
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
    /// The next position to read.
    position: usize,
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
        let mut progress = Progress::new(context, origin, cache, window)?;
        let mut position = progress.tokens.len() - 1;
        match &answer {
            Answer::Scores { continuation, .. } => {
                progress.tokens.extend(continuation);
                super::check_room(progress.tokens.len(), window)?;
                // Nothing is asked about what follows the last token.
                progress.tokens.pop();
            }
            Answer::States { positions: Positions::All, .. }
            | Answer::Embedding { pooling: Pooling::Mean, .. } => position = 0,
            Answer::States { .. } | Answer::Embedding { .. } | Answer::Logits(_) => {}
        }
        let (sender, receiver) = oneshot::channel();
        let task = Task::Read(Self { position, pending: Some((answer, sender)) });
        Ok((Box::new(Sequence { progress, task }), receiver))
    }

    pub(super) fn position(&self) -> usize {
        self.position
    }

    pub(super) fn layers(&self) -> &[usize] {
        match &self.pending {
            Some((Answer::States { layers, .. }, _)) => layers,
            Some((Answer::Embedding { .. }, _)) => &[FINAL_LAYER],
            _ => &[],
        }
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
        self.position += rows.len();
        if outcome.is_err() || self.position == progress.tokens.len() {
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
            Self::Logits(values) => {
                values.extend(logits.flatten());
                check_model_output(values)
            }
            Self::Scores { continuation, alternatives, scored } => logits.try_for_each(|logits| {
                check_model_output(logits)?;
                let token = continuation[scored.len()];
                scored.push(Distribution::new(logits).score(token, *alternatives));
                Ok(())
            }),
            Self::States { states, .. } => states.iter_mut().try_for_each(|states| {
                let (layer, output) = (states.layer, backend.states(states.layer));
                // Most layers also have an output for the batch's tokens that want none.
                let skipped = output.len().checked_sub(rows.len() * states.width);
                let missing = || {
                    Error::invalid(
                        Argument::Layers,
                        format!("in this model, layer {layer} has no single state per token"),
                    )
                };
                states.values.extend(&output[skipped.ok_or_else(missing)?..]);
                Ok(())
            }),
            Self::Embedding { sum, count, .. } => {
                let output = backend.states(FINAL_LAYER);
                if output.len() != rows.len() * sum.len() {
                    return Err(Error::invalid(
                        Argument::Model,
                        "it hides the output that embeddings need",
                    ));
                }
                if !output.iter().all(|value| value.is_finite()) {
                    return Err(Error::Internal("the model's output isn't finite".into()));
                }
                for state in output.chunks(sum.len()) {
                    sum.iter_mut().zip(state).for_each(|(sum, &value)| *sum += f64::from(value));
                }
                *count += rows.len();
                Ok(())
            }
        }
    }
}
