//! The interfaces through which a sampler says what it needs of the model, and is shown that.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use logitbox_engine::limits::MAX_DRAFT;
use logitbox_engine::{Companion, Drafter, Needs, Token};
use serde::{Deserialize, Serialize};
use wasmtime::{Error, Result, ensure, format_err};

use crate::bindings::{companions, layers, prompt, request, steering};
use crate::host::{Export, Host};

/// Bytes in a model's name.
const LONGEST_NAME: usize = 1024;

/// What a plugin can do beyond reshaping its own sequence's logits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Power {
    Companions,
    Layers,
    Steering,
    Prompt,
    Search,
}

impl Power {
    pub const ALL: [Self; 5] =
        [Self::Companions, Self::Layers, Self::Steering, Self::Prompt, Self::Search];

    /// Which is also that of its interface.
    pub fn name(self) -> &'static str {
        match self {
            Self::Companions => "companions",
            Self::Layers => "layers",
            Self::Steering => "steering",
            Self::Prompt => "prompt",
            Self::Search => "search",
        }
    }

    pub fn used_for(needs: &Needs) -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(|power| match power {
            Self::Companions => !needs.companions.is_empty() || needs.drafter.is_some(),
            Self::Layers => !(needs.states.is_empty() && needs.layer_logits.is_empty()),
            Self::Steering => !needs.steering.is_empty(),
            Self::Prompt => needs.taken_back > 0,
            Self::Search => false,
        })
    }
}

impl fmt::Display for Power {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl Host {
    fn declaring(&mut self, function: &str) -> Result<&mut Needs> {
        ensure!(self.call() == Export::Start, "it may call `{function}` only in `start`");
        Ok(&mut self.needs)
    }

    fn check_looking(&self, function: &str) -> Result<()> {
        ensure!(self.call() == Export::Step, "it may call `{function}` only in `step`");
        Ok(())
    }

    fn check_started(&self) -> Result<()> {
        ensure!(self.random.is_some(), "it may ask about the request only from `start` on");
        Ok(())
    }

    fn watched(&self, layer: u32) -> Result<usize> {
        self.shape.check_layer(layer as usize).map_err(Error::msg).map(|()| layer as usize)
    }
}

fn check_name(model: &str) -> Result<()> {
    ensure!(model.len() <= LONGEST_NAME, "a model's name is over {LONGEST_NAME} bytes");
    Ok(())
}

/// The engine shows the layers that any stage watches, and a plugin gets only its own.
fn shown(all: &BTreeMap<usize, Arc<[f32]>>, layer: u32, is_own: bool) -> Result<Vec<f32>> {
    let values = all.get(&(layer as usize)).filter(|_| is_own).map(|values| values.to_vec());
    values.ok_or_else(|| format_err!("it read layer {layer}, which it didn't watch"))
}

impl request::Host for Host {
    fn layer_count(&mut self) -> Result<u32> {
        self.check_started().map(|()| self.shape.layers as u32)
    }

    fn state_width(&mut self) -> Result<u32> {
        self.check_started().map(|()| self.shape.width as u32)
    }

    fn sample(&mut self) -> Result<u32> {
        self.check_started().map(|()| self.sample as u32)
    }
}

impl companions::Host for Host {
    fn follow(&mut self, model: Option<String>, opening: companions::Opening) -> Result<u32> {
        let (count, limit) = (self.declaring("follow")?.companions.len(), self.limits.companions);
        ensure!(count < limit as usize, "it asked for more than companions = {limit}");
        model.as_deref().map_or(Ok(()), check_name)?;
        let prompt: Vec<Token> = match opening {
            companions::Opening::Tokens(tokens) => tokens,
            companions::Opening::Text(text) => self.tokenize_prompt(&text)?,
        };
        self.needs.companions.push(Companion { model, prompt });
        Ok(count as u32)
    }

    fn logits(&mut self, companion: u32) -> Result<Vec<f32>> {
        self.check_looking("logits")?;
        let logits = self.sights.companions.get(companion as usize).map(|logits| logits.to_vec());
        logits.ok_or_else(|| format_err!("it has no companion {companion}"))
    }

    fn draft_with(&mut self, model: String, most: u32, min_probability: f32) -> Result<()> {
        check_name(&model)?;
        ensure!(
            (1..=MAX_DRAFT).contains(&(most as usize)) && (0.0..=1.0).contains(&min_probability),
            "a draft has 1 to {MAX_DRAFT} tokens, and a probability is from 0 to 1"
        );
        let drafter = Drafter { model, most: most as usize, min_probability };
        let earlier = self.declaring("draft-with")?.drafter.replace(drafter);
        ensure!(earlier.is_none(), "it called `draft-with` twice");
        Ok(())
    }
}

impl layers::Host for Host {
    fn watch_state(&mut self, layer: u32) -> Result<()> {
        self.declaring("watch-state")?;
        self.watched(layer).map(|layer| _ = self.needs.states.insert(layer))
    }

    fn watch_logits(&mut self, layer: u32) -> Result<()> {
        self.declaring("watch-logits")?;
        self.watched(layer).map(|layer| _ = self.needs.layer_logits.insert(layer))
    }

    fn state(&mut self, layer: u32) -> Result<Vec<f32>> {
        self.check_looking("state")?;
        shown(&self.sights.states, layer, self.needs.states.contains(&(layer as usize)))
    }

    fn logits(&mut self, layer: u32) -> Result<Vec<f32>> {
        self.check_looking("logits")?;
        let is_own = self.needs.layer_logits.contains(&(layer as usize));
        shown(&self.sights.layer_logits, layer, is_own)
    }
}

impl steering::Host for Host {
    fn add(&mut self, layer: u32, vector: Vec<f32>) -> Result<()> {
        let shape = self.shape;
        self.declaring("add")?.steering.add(layer as usize, &vector, &shape).map_err(Error::msg)
    }
}

impl prompt::Host for Host {
    fn take_back(&mut self, count: u32) -> Result<()> {
        let needs = self.declaring("take-back")?;
        needs.taken_back = needs.taken_back.saturating_add(count as usize);
        Ok(())
    }
}
