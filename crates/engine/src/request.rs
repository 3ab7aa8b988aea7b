use crate::limits::{MAX_LOGPROBS, MAX_STOP_BYTES, MAX_STOP_STRINGS};
use crate::{Argument, Error, Inspection, NamedSearch, Sampling, Stage, Token, Vocabulary};

/// One generation. Build it with [`Request::new`], then set the fields that differ.
#[non_exhaustive]
pub struct Request {
    pub prompt: Vec<Token>,
    pub sampling: Sampling,
    /// Stages beyond the native ones, in the order that they run unless `sampling.order` is given.
    pub stages: Vec<NamedStage>,
    /// Stages that run after all of `stages`, wherever `sampling.order` puts those. It can't name these.
    pub policy: Vec<NamedStage>,
    /// Runs in place of the stage that `sampling.temperature` stands for.
    pub temperature: Option<Box<dyn Stage>>,
    /// Chooses the tokens in place of the draw.
    pub search: Option<NamedSearch>,
    /// Another instance of it. If a stage bans a `forced` token, this one searches without them,
    /// and its result stands if it begins with them.
    pub second_search: Option<NamedSearch>,
    pub seed: u64,
    /// Its number among a request's samples, whose seeds count up from the first one's.
    pub sample: usize,
    pub max_tokens: usize,
    pub stop: Vec<String>,
    /// Each ends the generation as a stop string does, and adds no text.
    pub stop_tokens: Vec<Token>,
    /// Report each token's logprob, with this many alternatives.
    pub logprobs: Option<usize>,
    /// Report what each stage left at each step.
    pub inspect: Option<Inspection>,
    /// Taken in place of the first draws. The native stages can't ban them; an added one can.
    pub forced: Vec<Token>,
    /// Whether a stored prefix may be reused.
    pub cache: bool,
    /// Whether the stages are asked for guesses.
    pub draft: bool,
    /// Asked before each added stage starts, which can be long after the call.
    pub is_wanted: Box<dyn Fn() -> bool + Send>,
}

pub struct NamedStage {
    /// Names the stage in `order`, in errors and in events, and selects its random stream.
    pub name: String,
    pub stage: Box<dyn Stage>,
}

impl Request {
    pub fn new(prompt: Vec<Token>, seed: u64) -> Self {
        Self {
            prompt,
            sampling: Sampling::default(),
            stages: Vec::new(),
            policy: Vec::new(),
            temperature: None,
            search: None,
            second_search: None,
            seed,
            sample: 0,
            max_tokens: 256,
            stop: Vec::new(),
            stop_tokens: Vec::new(),
            logprobs: None,
            inspect: None,
            forced: Vec::new(),
            cache: true,
            draft: true,
            is_wanted: Box::new(|| true),
        }
    }

    pub fn check_stop(stop: &[String]) -> Result<(), Error> {
        if stop.len() > MAX_STOP_STRINGS {
            let count = stop.len();
            let message = format!("{count} strings are over the limit of {MAX_STOP_STRINGS}");
            return Err(Error::invalid(Argument::Stop, message));
        }
        let allowed = 1..=MAX_STOP_BYTES;
        if let Some(stop) = stop.iter().find(|s| !allowed.contains(&s.len())) {
            let length = stop.len();
            let message = format!("a string must have 1 to {MAX_STOP_BYTES} bytes, not {length}");
            return Err(Error::invalid(Argument::Stop, message));
        }
        Ok(())
    }

    pub(crate) fn check(&self, vocabulary: &Vocabulary) -> Result<(), Error> {
        vocabulary.check_as(Argument::Prompt, &self.prompt)?;
        Self::check_stop(&self.stop)?;
        if let Some(count) = self.logprobs.filter(|&count| count > MAX_LOGPROBS) {
            let message = format!("{count} is over the limit of {MAX_LOGPROBS}");
            return Err(Error::invalid(Argument::Logprobs, message));
        }
        self.check_forced(vocabulary)
    }

    /// Whether its stages only look at the prompt, as in detecting a watermark. The model doesn't
    /// run then, so the prompt may be longer than the window.
    pub(crate) fn needs_no_pass(&self) -> bool {
        self.max_tokens == 0 && !self.stages.is_empty()
    }

    fn check_forced(&self, vocabulary: &Vocabulary) -> Result<(), Error> {
        let (count, most) = (self.forced.len(), self.max_tokens);
        if count > most {
            let message = format!("{count} tokens are more than max_tokens, {most}");
            return Err(Error::invalid(Argument::Forced, message));
        }
        vocabulary.check_as(Argument::Forced, &self.forced)?;
        match self.forced.iter().rev().skip(1).find(|&&token| vocabulary.is_end(token)) {
            Some(end) => Err(Error::invalid(
                Argument::Forced,
                format!("nothing can follow the end token {end}"),
            )),
            None => Ok(()),
        }
    }
}
