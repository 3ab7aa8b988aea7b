//! The engine's calls that read the model's output without sampling. They share generation's queue and cache.

use super::Engine;
use crate::limits::MAX_LOGPROBS;
use crate::sequence::{Answer, Reader};
use crate::{Argument, Error, LayerStates, Pending, Positions, Query, ScoredToken, Token};

impl Engine {
    /// The next token's logits, by token id. With a `layer`, they are what the model's final norm and
    /// head make of that block's output.
    pub fn logits(&self, query: &Query, layer: Option<i64>) -> Result<Pending<Vec<f32>>, Error> {
        let layer = layer.map(|layer| self.layer(Argument::Layer, layer)).transpose()?;
        let unwrap = |answer| match answer {
            Answer::Logits { values, .. } => Some(values),
            _ => None,
        };
        Ok(self.ask(query, vec![Answer::Logits { layer, values: Vec::new() }], unwrap)?.remove(0))
    }

    /// Scores each continuation's tokens, with this many alternatives. The context is evaluated once.
    pub fn score(
        &self,
        query: &Query,
        continuations: Vec<Vec<Token>>,
        alternatives: usize,
    ) -> Result<Vec<Pending<Vec<ScoredToken>>>, Error> {
        if alternatives > MAX_LOGPROBS {
            let message = format!("{alternatives} is over the limit of {MAX_LOGPROBS}");
            return Err(Error::invalid(Argument::Alternatives, message));
        }
        let mut answers = Vec::new();
        for continuation in continuations {
            if continuation.is_empty() {
                return Err(Error::invalid(
                    Argument::Continuations,
                    "it is empty, so it has no score",
                ));
            }
            self.tokenizer.vocabulary().check_as(Argument::Continuations, &continuation)?;
            answers.push(Answer::Scores { continuation, alternatives, scored: Vec::new() });
        }
        self.ask(query, answers, |answer| match answer {
            Answer::Scores { scored, .. } => Some(scored),
            _ => None,
        })
    }

    /// The outputs of these blocks. A negative layer counts from the end.
    pub fn states(
        &self,
        query: &Query,
        layers: &[i64],
        positions: Positions,
    ) -> Result<Pending<Vec<LayerStates>>, Error> {
        if layers.is_empty() {
            return Err(Error::invalid(Argument::Layers, "name at least one"));
        }
        let empty = |&layer| {
            let layer = self.layer(Argument::Layers, layer)?;
            Ok(LayerStates { layer, width: self.shape.width, values: Vec::new() })
        };
        let states = layers.iter().map(empty).collect::<Result<_, Error>>()?;
        let answer = Answer::States { states, positions };
        let unwrap = |answer| match answer {
            Answer::States { states, .. } => Some(states),
            _ => None,
        };
        Ok(self.ask(query, vec![answer], unwrap)?.remove(0))
    }

    /// A negative one counts from the end.
    fn layer(&self, argument: Argument, layer: i64) -> Result<usize, Error> {
        let count = self.shape.layers as i64;
        let refusal = || format!("{layer} is not from {} to {}", -count, count - 1);
        match (-count..count).contains(&layer) {
            true => Ok(layer.rem_euclid(count) as usize),
            false => Err(Error::invalid(argument, refusal())),
        }
    }

    /// Queues a reader for each answer, all or none.
    pub(super) fn ask<T: 'static>(
        &self,
        query: &Query,
        answers: Vec<Answer>,
        unwrap: fn(Answer) -> Option<T>,
    ) -> Result<Vec<Pending<T>>, Error> {
        let scheduler = self.scheduler()?;
        self.tokenizer.vocabulary().check_as(Argument::Prompt, &query.tokens)?;
        let owner = query.owner.as_deref();
        let mut places = self.admissions.take(owner, Argument::Continuations, answers.len())?;
        let origin = self.new_origin(owner);
        let (mut sequences, mut pending) = (Vec::new(), Vec::new());
        for answer in answers {
            let (mut sequence, answer) = Reader::start(
                answer,
                query.tokens.clone(),
                origin.clone(),
                query.cache,
                self.window(),
            )?;
            sequence.progress.admission = Some(places.split_one());
            sequences.push(sequence);
            pending.push(Pending::new(answer, unwrap));
        }
        scheduler.worker.send(sequences)?;
        Ok(pending)
    }
}
