//! What a stage can ask of the model beyond its own sequence's logits, and what it is then shown.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::{StageError, Token, Vocabulary};

/// A stage hands these over once it has started.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Needs {
    pub companions: Vec<Companion>,
    pub drafter: Option<Drafter>,
    /// The layers whose states it is shown.
    pub states: BTreeSet<usize>,
    /// The layers whose states it is shown as logits, through the model's final norm and head.
    pub layer_logits: BTreeSet<usize>,
    /// Each vector is added to that layer's output, at every position.
    pub steering: Steering,
    /// This many of the prompt's last tokens are generated anew. Their text isn't put out.
    pub taken_back: usize,
}

/// Another context, which is given every generated token.
#[derive(Debug, Clone, PartialEq)]
pub struct Companion {
    /// In the caller's words. `None` is the request's own.
    pub model: Option<String>,
    pub prompt: Vec<Token>,
}

/// Another model, whose best tokens after the sequence's are a draft.
#[derive(Debug, Clone, PartialEq)]
pub struct Drafter {
    pub model: String,
    pub most: usize,
    /// It stops after a token that is less probable.
    pub min_probability: f32,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Steering(BTreeMap<usize, Vec<f32>>);

/// What a stage is shown before a `step`, if it has asked for anything.
#[derive(Debug, Clone, Default)]
pub struct Sights {
    /// The logits of its own companions.
    pub companions: Vec<Arc<[f32]>>,
    pub states: BTreeMap<usize, Arc<[f32]>>,
    pub layer_logits: BTreeMap<usize, Arc<[f32]>>,
}

/// A model's blocks.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Shape {
    pub layers: usize,
    /// The numbers in one state.
    pub width: usize,
    /// Whether every block puts out one state for each token, which can be read and steered.
    pub shows_states: bool,
    /// Whether its final norm and head can be applied to such a state.
    pub shows_layer_logits: bool,
}

impl Shape {
    /// For trying a stage without a model.
    pub const MADE_UP: Self =
        Self { layers: 32, width: 64, shows_states: true, shows_layer_logits: true };

    pub fn check_layer(&self, layer: usize) -> Result<(), String> {
        match layer < self.layers {
            true => Ok(()),
            false => Err(format!("layer {layer} is not from 0 to {}", self.layers.max(1) - 1)),
        }
    }
}

impl Steering {
    /// Vectors for one layer add up.
    pub fn add(&mut self, layer: usize, vector: &[f32], shape: &Shape) -> Result<(), String> {
        shape.check_layer(layer)?;
        if vector.len() != shape.width {
            let (given, width) = (vector.len(), shape.width);
            return Err(format!("a steering vector has {given} numbers, and a state has {width}"));
        }
        let sum = self.0.entry(layer).or_insert_with(|| vec![0.0; shape.width]);
        sum.iter_mut().zip(vector).for_each(|(sum, value)| *sum += value);
        // A norm squares a state, and an overflow there would leave no logit that means anything.
        match sum.iter().map(|value| value * value).sum::<f32>() <= f32::MAX / 1e6 {
            true => Ok(()),
            false => Err("a steering vector is not finite, or is longer than 1e16".into()),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn vectors(&self) -> &BTreeMap<usize, Vec<f32>> {
        &self.0
    }
}

impl Needs {
    /// Whether it must be shown something at each step.
    pub fn watches(&self) -> bool {
        !(self.companions.is_empty() && self.states.is_empty() && self.layer_logits.is_empty())
    }

    /// The other models that it names.
    pub fn models(&self) -> impl Iterator<Item = &str> {
        let companions = self.companions.iter().filter_map(|own| own.model.as_deref());
        companions.chain(self.drafter.iter().map(|drafter| drafter.model.as_str()))
    }

    /// Whether a model of this shape can meet them, after this prompt.
    pub fn check(
        &self,
        prompt: &[Token],
        shape: &Shape,
        vocabulary: &Vocabulary,
    ) -> Result<(), StageError> {
        let fail = |why: &str| Err(StageError::Failed(why.into()));
        for Companion { prompt, .. } in &self.companions {
            if prompt.is_empty() || vocabulary.check(prompt).is_err() {
                return fail("a companion's prompt is empty, or has an unknown token");
            }
        }
        if self.taken_back >= prompt.len().max(1) {
            return fail("it took back the whole prompt");
        }
        if prompt[prompt.len() - self.taken_back..]
            .iter()
            .any(|&token| vocabulary.text(token).is_empty())
        {
            return fail("it took back a token of the prompt that is not text");
        }
        for &layer in self.states.iter().chain(&self.layer_logits) {
            shape.check_layer(layer).map_err(StageError::Failed)?;
        }
        let uses_states = !(self.states.is_empty() && self.steering.is_empty());
        let is_hidden = (uses_states && !shape.shows_states)
            || (!self.layer_logits.is_empty() && !shape.shows_layer_logits);
        match is_hidden {
            true => Err(StageError::Refused("this model's layers can't be reached".into())),
            false => Ok(()),
        }
    }
}
