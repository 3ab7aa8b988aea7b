//! Embeddings: the model's final output for a text, pooled into one vector.

use super::Engine;
use crate::llama::Model;
use crate::sequence::{Answer, Pooling};
use crate::{Error, Pending, Query, Token};

/// How a model embeds.
pub(super) struct Embedder {
    pooling: Option<Pooling>,
    width: usize,
    before: Vec<Token>,
    after: Vec<Token>,
}

impl Embedder {
    pub fn new(model: &Model) -> Self {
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
    /// no control token. With `cut`, it loses what the window has no room for.
    pub fn tokenize_for_embedding(&self, text: &str, cut: bool) -> Result<Vec<Token>, Error> {
        let Embedder { before, after, .. } = &self.embedder;
        let mut tokens = before.clone();
        let encoded = self.tokenizer.encode(text, false, false, self.most_counted(), &mut tokens);
        encoded.map_err(|why| Error::invalid("prompt", why))?;
        if cut {
            tokens.truncate(self.window.saturating_sub(after.len()));
        }
        self.check_worth_counting(&tokens)?;
        tokens.extend(after);
        Ok(tokens)
    }

    /// With the model's own pooling, or the mean where it has none. It is not normalised.
    pub fn embed(&self, query: &Query) -> Result<Pending<Vec<f32>>, Error> {
        let unusable = || Error::invalid("model", "its pooling is not one for embeddings");
        let pooling = self.embedder.pooling.ok_or_else(unusable)?;
        let answer = Answer::Embedding { pooling, sum: vec![0.0; self.embedder.width], count: 0 };
        // An encoder's early tokens depend on its later ones.
        let query = Query { cache: query.cache && !self.is_encoder, ..query.clone() };
        let unwrap = |answer| match answer {
            Answer::Embedding { sum, count, .. } => {
                Some(sum.iter().map(|sum| (sum / count as f64) as f32).collect())
            }
            _ => None,
        };
        Ok(self.ask(&query, vec![answer], unwrap)?.remove(0))
    }
}
