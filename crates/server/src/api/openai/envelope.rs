//! What chat and text completions put around their choices.

use std::time::SystemTime;

use serde::Serialize;
use serde_json::Value;

use crate::api::compat::Incoming;
use crate::api::compat::output::{new_id, unix_seconds};
use crate::api::delivery::{Events, Format};
use crate::error::ApiError;
use crate::service::{Job, Update};

pub(super) trait Choices: Send + 'static {
    const ID_PREFIX: &str;
    const WHOLE: &str;
    const CHUNK: &str;

    fn choice(&mut self, update: Update, is_streamed: bool) -> impl Serialize + use<Self>;

    /// A sample's first chunk, if it has one without text.
    fn opening(_index: usize) -> Option<Value> {
        None
    }
}

pub(super) struct Envelope<C> {
    choices: C,
    head: Head,
    samples: usize,
    usage: Usage,
    streams_usage: bool,
}

#[derive(Serialize)]
struct Head {
    id: String,
    object: &'static str,
    created: u64,
    model: String,
    system_fingerprint: &'static str,
}

#[derive(Serialize)]
struct Reply<H, C> {
    #[serde(flatten)]
    head: H,
    choices: Vec<C>,
    /// With `include_usage`, it is null until the last chunk.
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<Option<Usage>>,
}

#[derive(Clone, Copy, Default, Serialize)]
struct Usage {
    prompt_tokens: usize,
    completion_tokens: usize,
    total_tokens: usize,
    prompt_tokens_details: PromptDetails,
}

#[derive(Clone, Copy, Default, Serialize)]
struct PromptDetails {
    cached_tokens: usize,
}

impl<C: Choices> Envelope<C> {
    pub fn new(incoming: &Incoming, job: &Job, choices: C) -> Result<Self, ApiError> {
        let head = Head {
            id: new_id(&format!("{}-", C::ID_PREFIX)),
            object: if job.is_streamed { C::CHUNK } else { C::WHOLE },
            created: unix_seconds(SystemTime::now()),
            model: incoming.shown_model(&job.model)?,
            system_fingerprint: concat!("logitbox-", env!("CARGO_PKG_VERSION")),
        };
        let streams_usage = incoming.fields.object("stream_options")?.is_on("include_usage")?;
        let samples = job.settings.samples;
        Ok(Self { choices, head, samples, usage: Usage::default(), streams_usage })
    }

    /// A prompt counts once, however many samples it has.
    fn count(&mut self, update: &Update) {
        let (Some(summary), usage) = (&update.summary, &mut self.usage) else {
            return;
        };
        if update.index.is_multiple_of(self.samples) {
            usage.prompt_tokens += summary.usage.prompt_tokens;
            // Scoring the prompt is what stored it.
            if update.prompt.scores.is_empty() {
                usage.prompt_tokens_details.cached_tokens += summary.usage.cached_tokens;
            }
        }
        usage.completion_tokens += summary.usage.generated_tokens;
        usage.total_tokens = usage.prompt_tokens + usage.completion_tokens;
    }
}

impl<C: Choices> Format for Envelope<C> {
    fn whole(mut self, samples: Vec<Update>) -> impl Serialize {
        samples.iter().for_each(|sample| self.count(sample));
        let choices =
            samples.into_iter().map(|sample| self.choices.choice(sample, false)).collect();
        Reply { head: self.head, choices, usage: Some(Some(self.usage)) }
    }

    fn stream(&mut self, update: Update, events: &mut Events) {
        self.count(&update);
        let choices = vec![self.choices.choice(update, true)];
        events.send(&Reply {
            head: &self.head,
            choices,
            usage: self.streams_usage.then_some(None),
        });
    }

    /// OpenAI's own packages rely on meeting the samples in order, each without text at first.
    fn open(&mut self, events: &mut Events) {
        for opening in (0..self.samples).filter_map(C::opening) {
            let usage = self.streams_usage.then_some(None);
            events.send(&Reply { head: &self.head, choices: vec![opening], usage });
        }
    }

    fn close(&mut self, events: &mut Events) {
        if self.streams_usage {
            let usage = Some(Some(self.usage));
            events.send(&Reply::<_, ()> { head: &self.head, choices: Vec::new(), usage });
        }
        events.send_text("[DONE]");
    }
}
