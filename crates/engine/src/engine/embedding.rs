//! Embeddings: the model's final output for a text, pooled into one vector.

use std::time::Instant;

use tokio::sync::oneshot;

use super::{Engine, Runner};
use crate::encoder::EmbeddingTask;
use crate::llama::ModelHandle;
use crate::sequence::{Answer, Pooling};
use crate::{Argument, Error, Pending, Query, TextError, Token};

/// How a model embeds.
pub(super) struct Embedder {
    /// For a model that also generates.
    pooling: Option<Pooling>,
    width: usize,
    before: Vec<Token>,
    after: Vec<Token>,
}

impl Embedder {
    pub fn new(model: &ModelHandle) -> Self {
        let (before, after) = model.embedding_frame();
        Self { pooling: model.output_pooling(), width: model.embedding_width(), before, after }
    }
}

impl Engine {
    /// The numbers in one embedding.
    pub fn embedding_width(&self) -> usize {
        self.embedder.width
    }

    /// The tokens of a text to embed, between those that the model wants around it. The text yields
    /// no control token. With `cut`, it loses what the window has no room for. Without, it may
    /// stop past `most_counted`.
    pub fn tokenize_for_embedding(&self, text: &str, cut: bool) -> Result<Vec<Token>, TextError> {
        let Embedder { before, after, .. } = &self.embedder;
        let mut tokens = before.clone();
        self.tokenizer.encode(text, false, false, self.most_counted(), &mut tokens)?;
        if cut {
            tokens.truncate(self.window.saturating_sub(after.len()));
        }
        tokens.extend(after);
        Ok(tokens)
    }

    /// With the model's own pooling, or the mean where it has none. It is not normalised.
    pub fn embed(&self, query: &Query) -> Result<Pending<Vec<f32>>, Error> {
        if let Runner::Encoder(worker) = &self.runner {
            self.tokenizer.vocabulary().check_as(Argument::Prompt, &query.tokens)?;
            self.check_length(&query.tokens)?;
            let (owner, (answer, answered)) = (query.owner.as_deref(), oneshot::channel());
            worker.send(EmbeddingTask {
                tokens: query.tokens.clone(),
                origin: self.new_origin(owner),
                admission: self.admissions.take(owner, Argument::Prompt, 1)?,
                queued: Instant::now(),
                answer,
            })?;
            return Ok(Pending::new(answered, Some));
        }
        let unusable = || Error::invalid(Argument::Model, "its pooling is not one for embeddings");
        let pooling = self.embedder.pooling.ok_or_else(unusable)?;
        let answer = Answer::Embedding { pooling, sum: vec![0.0; self.embedder.width], count: 0 };
        let unwrap = |answer| match answer {
            Answer::Embedding { sum, count, .. } => {
                Some(sum.iter().map(|sum| (sum / count as f64) as f32).collect())
            }
            _ => None,
        };
        Ok(self.ask(query, vec![answer], unwrap)?.remove(0))
    }
}
