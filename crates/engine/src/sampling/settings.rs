//! A request's sampling settings, and the ordered list of stages that they stand for.

use super::cuts::{MinP, TopK, TopP};
use super::penalties::Penalties;
use super::reshape::{LogitBias, Temperature};
use crate::limits::MAX_STAGES;
use crate::{Argument, Error, NamedStage, Stage, Token, Vocabulary};

/// The native stages in their default order. A request's own stages run before the first cut.
pub const NATIVE_STAGES: [&str; 6] =
    ["logit_bias", "penalties", "temperature", "top_k", "top_p", "min_p"];

/// Stands for the model's own distribution, where stages are listed.
pub(super) const RAW: &str = "raw";

/// Whether no added stage may have this name.
pub fn is_reserved_name(name: &str) -> bool {
    NATIVE_STAGES.contains(&name) || name == RAW
}

/// The default changes nothing: tokens are drawn from the model's own distribution.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Sampling {
    pub logit_bias: Vec<(Token, f32)>,
    /// Part of the stage `logit_bias`.
    pub banned: Vec<Token>,
    pub repeat_penalty: f32,
    pub repeat_last_n: usize,
    /// The share of the repeat penalty that falls on the older half of its window.
    pub repeat_slope: f32,
    /// Whether the next two count all of the output and none of the prompt, in place of that window.
    pub counts_output: bool,
    pub frequency_penalty: f32,
    pub presence_penalty: f32,
    /// 0 is greedy.
    pub temperature: f32,
    /// 0 is off.
    pub top_k: usize,
    pub top_p: f32,
    pub min_p: f32,
    /// The fewest tokens that `top_p` and `min_p` leave.
    pub min_keep: usize,
    /// Stage names. It must hold every stage that has an effect.
    pub order: Option<Vec<String>>,
}

impl Default for Sampling {
    fn default() -> Self {
        Self {
            logit_bias: Vec::new(),
            banned: Vec::new(),
            repeat_penalty: 1.0,
            repeat_last_n: 64,
            repeat_slope: 1.0,
            counts_output: false,
            frequency_penalty: 0.0,
            presence_penalty: 0.0,
            temperature: 1.0,
            top_k: 0,
            top_p: 1.0,
            min_p: 0.0,
            min_keep: 1,
            order: None,
        }
    }
}

impl Sampling {
    /// Checks the settings, and returns the stages that have an effect together with `added`, in
    /// order. `temperature` takes the place of the native stage of that name.
    pub fn stages(
        &self,
        added: Vec<NamedStage>,
        temperature: Option<Box<dyn Stage>>,
        vocabulary: &Vocabulary,
    ) -> Result<Vec<NamedStage>, Error> {
        self.check_ranges(vocabulary)?;
        check_names(&added)?;
        let mut stages = self.native_stages(temperature);
        insert_before_cuts(&mut stages, added);
        match &self.order {
            Some(order) => arrange(stages, order),
            None => Ok(stages),
        }
    }

    /// How many native stages have an effect.
    pub fn stages_in_use(&self) -> usize {
        self.native_stages(None).len()
    }

    pub(super) fn penalises(&self) -> bool {
        (self.repeat_penalty, self.frequency_penalty, self.presence_penalty) != (1., 0., 0.)
    }

    /// How many more biases and bans it can take, or the error for too many.
    pub fn room_for_biases(&self, vocabulary: &Vocabulary) -> Result<usize, Error> {
        let most = 2 * vocabulary.size();
        most.checked_sub(self.logit_bias.len() + self.banned.len()).ok_or_else(|| {
            Error::invalid(Argument::Biases, format!("its entries are over the limit of {most}"))
        })
    }

    fn check_ranges(&self, vocabulary: &Vocabulary) -> Result<(), Error> {
        self.room_for_biases(vocabulary)?;
        for &(token, _) in &self.logit_bias {
            vocabulary.check_as(Argument::Biases, &[token])?;
        }
        vocabulary.check_as(Argument::Biases, &self.banned)?;
        self.check_numbers()
    }

    /// Those checks that need no model.
    pub fn check_numbers(&self) -> Result<(), Error> {
        let check = |argument, value: f32, valid: bool, expected: &str| {
            if value.is_finite() && valid {
                return Ok(());
            }
            Err(Error::invalid(argument, format!("{value} is not {expected}")))
        };
        let finite = "a finite number";
        for &(_, bias) in &self.logit_bias {
            check(Argument::Biases, bias, true, finite)?;
        }
        check(Argument::FrequencyPenalty, self.frequency_penalty, true, finite)?;
        check(Argument::PresencePenalty, self.presence_penalty, true, finite)?;
        let repeat = self.repeat_penalty;
        check(Argument::RepeatPenalty, repeat, repeat > 0.0, "a number above 0")?;
        Temperature::new(self.temperature)?;
        for (argument, value) in [
            (Argument::TopP, self.top_p),
            (Argument::MinP, self.min_p),
            (Argument::RepeatSlope, self.repeat_slope),
        ] {
            check(argument, value, (0.0..=1.0).contains(&value), "from 0 to 1")?;
        }
        Ok(())
    }

    /// Those that change something, in the order of `NATIVE_STAGES`.
    fn native_stages(&self, temperature: Option<Box<dyn Stage>>) -> Vec<NamedStage> {
        fn when(active: bool, stage: impl Stage + 'static) -> Option<Box<dyn Stage>> {
            active.then(|| Box::new(stage) as _)
        }
        let penalties = Penalties {
            last_n: self.repeat_last_n,
            repeat: self.repeat_penalty,
            slope: self.repeat_slope,
            counts_output: self.counts_output,
            frequency: self.frequency_penalty,
            presence: self.presence_penalty,
            ..Penalties::default()
        };
        let top_k = TopK { count: self.top_k, scratch: Vec::new() };
        let top_p = TopP { mass: self.top_p.into(), min_keep: self.min_keep, scratch: Vec::new() };
        let min_p = MinP { share: self.min_p, min_keep: self.min_keep, scratch: Vec::new() };
        let bias = LogitBias { biases: self.logit_bias[..].into(), banned: self.banned[..].into() };
        let stages = [
            when(!(bias.biases.is_empty() && bias.banned.is_empty()), bias),
            when(self.penalises(), penalties),
            temperature.or(when(self.temperature != 1.0, Temperature(self.temperature))),
            when(self.top_k > 0, top_k),
            when(self.top_p < 1.0, top_p),
            when(self.min_p > 0.0, min_p),
        ];
        let named = |(name, stage): (&str, Option<_>)| {
            Some(NamedStage { name: name.into(), stage: stage? })
        };
        NATIVE_STAGES.into_iter().zip(stages).filter_map(named).collect()
    }
}

/// Puts `policy` before the first cut, which could otherwise leave only tokens that it bans.
pub(crate) fn with_policy(
    mut stages: Vec<NamedStage>,
    policy: Vec<NamedStage>,
) -> Result<Vec<NamedStage>, Error> {
    let is_taken = |stage: &&NamedStage| policy.iter().any(|own| own.name == stage.name);
    if let Some(NamedStage { name, .. }) = stages.iter().find(is_taken) {
        return Err(Error::invalid(Argument::Stages, format!("`{name}` is the name of a policy")));
    }
    insert_before_cuts(&mut stages, policy);
    Ok(stages)
}

fn insert_before_cuts(stages: &mut Vec<NamedStage>, more: Vec<NamedStage>) {
    let place = stages.iter().take_while(|named| !named.stage.kind().is_cut()).count();
    stages.splice(place..place, more);
}

fn check_names(added: &[NamedStage]) -> Result<(), Error> {
    if added.len() > MAX_STAGES {
        let message = format!("{} are over the limit of {MAX_STAGES}", added.len());
        return Err(Error::invalid(Argument::Stages, message));
    }
    (0..added.len()).try_for_each(|index| check_name(&added[index].name, &added[..index]))
}

/// Of an added stage or a search. A caller tells by the name whose needs and errors it is given.
pub(crate) fn check_name(name: &str, others: &[NamedStage]) -> Result<(), Error> {
    let refuse = |message: String| Err(Error::invalid(Argument::Stages, message));
    if name.is_empty() || name.len() > 64 {
        return refuse("a stage's name must have 1 to 64 bytes".into());
    }
    if is_reserved_name(name) {
        return refuse(format!("`{name}` is the name of a native stage"));
    }
    match others.iter().any(|other| other.name == name) {
        true => refuse(format!("`{name}` is listed twice; give each an id of its own")),
        false => Ok(()),
    }
}

fn arrange(mut stages: Vec<NamedStage>, order: &[String]) -> Result<Vec<NamedStage>, Error> {
    let refuse = |message: String| Err(Error::invalid(Argument::Order, message));
    let mut arranged = Vec::new();
    for (index, name) in order.iter().enumerate() {
        if order[..index].contains(name) {
            return refuse(format!("`{name}` appears twice"));
        }
        match stages.iter().position(|stage| stage.name == *name) {
            Some(found) => arranged.push(stages.remove(found)),
            None if NATIVE_STAGES.contains(&name.as_str()) => {}
            None => {
                let natives = NATIVE_STAGES.join(", ");
                return refuse(format!(
                    "`{name}` is neither a plugin of this request nor one of {natives}"
                ));
            }
        }
    }
    match stages.first() {
        Some(left) => refuse(format!("`{}` is in use, so it must appear", left.name)),
        None => Ok(arranged),
    }
}
