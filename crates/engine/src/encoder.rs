//! The loop of the thread that owns an encoder. A pass has whole texts of one request, so an
//! embedding never depends on other requests.

use std::sync::mpsc::Receiver;
use std::time::Instant;

use tokio::sync::oneshot;

use crate::admission::Places;
use crate::limits::REST_AFTER;
use crate::llama::EncoderContext;
use crate::queue::{Queue, Waiting};
use crate::sequence::Origin;
use crate::{Error, Passage, Reading, Timings, Usage};

type Vectors = Vec<Vec<f32>>;

/// One pass.
pub(crate) struct EncoderTask {
    pub passages: Vec<Passage>,
    pub origin: Origin,
    pub admission: Places,
    pub queued: Instant,
    pub answer: oneshot::Sender<Result<Reading<Vectors>, Error>>,
}

impl Waiting for EncoderTask {
    fn origin(&self) -> &Origin {
        &self.origin
    }

    fn is_cancelled(&self) -> bool {
        self.answer.is_closed()
    }
}

/// Runs until the sender of arrivals is dropped.
pub(crate) fn run(mut context: EncoderContext, arrivals: Receiver<EncoderTask>) {
    let mut queue = Queue::default();
    loop {
        arrivals.try_iter().for_each(|task| queue.push(task));
        queue.drop_cancelled();
        let next = queue.pop().or_else(|| arrivals.recv_timeout(REST_AFTER).ok()).or_else(|| {
            context.rest();
            arrivals.recv().ok()
        });
        let Some(EncoderTask { passages, admission, queued, answer, .. }) = next else {
            return;
        };
        let began = Instant::now();
        let prompt_tokens = passages.iter().map(|passage| passage.tokens.len()).sum();
        let reading = encode(&mut context, &passages).map(|value| Reading {
            value,
            usage: Usage { prompt_tokens, forward_passes: 1, ..Usage::default() },
            timings: Timings {
                queue: began - queued,
                prompt: began.elapsed(),
                ..Timings::default()
            },
        });
        // First, because the client's next request must not find this one counted.
        drop(admission);
        // Fails only if the client has left.
        let _ = answer.send(reading);
    }
}

fn encode(context: &mut EncoderContext, passages: &[Passage]) -> Result<Vectors, Error> {
    let failed = |reason| Error::Internal(format!("the model failed: {reason}"));
    let vectors = context.encode(passages).map_err(failed)?;
    match vectors.iter().flatten().all(|value| value.is_finite()) {
        true => Ok(vectors),
        false => Err(Error::Internal("the model's output isn't finite".into())),
    }
}
