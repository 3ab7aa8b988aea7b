//! The loop of the thread that owns an encoder. It embeds one whole text in each pass, so an
//! embedding never depends on other requests.

use std::sync::mpsc::Receiver;
use std::time::Instant;

use tokio::sync::oneshot;

use crate::admission::Places;
use crate::limits::REST_AFTER;
use crate::llama::EncoderContext;
use crate::queue::{Queue, Waiting};
use crate::sequence::Origin;
use crate::{Error, Reading, Timings, Token, Usage};

pub(crate) struct EmbeddingTask {
    pub tokens: Vec<Token>,
    pub origin: Origin,
    pub admission: Places,
    pub queued: Instant,
    pub answer: oneshot::Sender<Result<Reading<Vec<f32>>, Error>>,
}

impl Waiting for EmbeddingTask {
    fn origin(&self) -> &Origin {
        &self.origin
    }

    fn is_cancelled(&self) -> bool {
        self.answer.is_closed()
    }
}

/// Runs until the sender of arrivals is dropped.
pub(crate) fn run(mut context: EncoderContext, arrivals: Receiver<EmbeddingTask>) {
    let mut queue = Queue::default();
    loop {
        arrivals.try_iter().for_each(|task| queue.push(task));
        queue.drop_cancelled();
        let next = queue.pop().or_else(|| arrivals.recv_timeout(REST_AFTER).ok()).or_else(|| {
            context.rest();
            arrivals.recv().ok()
        });
        let Some(EmbeddingTask { tokens, admission, queued, answer, .. }) = next else {
            return;
        };
        let began = Instant::now();
        let reading = embed(&mut context, &tokens).map(|value| Reading {
            value,
            usage: Usage { prompt_tokens: tokens.len(), forward_passes: 1, ..Usage::default() },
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

fn embed(context: &mut EncoderContext, tokens: &[Token]) -> Result<Vec<f32>, Error> {
    let failed = |reason| Error::Internal(format!("the model failed: {reason}"));
    let embedding = context.embed(tokens).map_err(failed)?;
    match embedding.iter().all(|value| value.is_finite()) {
        true => Ok(embedding),
        false => Err(Error::Internal("the model's output isn't finite".into())),
    }
}
