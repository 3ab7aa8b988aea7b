//! The model's final output for a text, pooled into an embedding or into a reranker's score.

use std::time::Instant;

use tokio::sync::oneshot;

use super::{Engine, Runner};
use crate::encoder::EncoderTask;
use crate::limits::{ENCODER_PASS_TEXTS, ENCODER_PASS_TOKENS};
use crate::llama::ModelHandle;
use crate::sequence::{Answer, Pooling};
use crate::{Argument, Error, Pending, Query, TextError, Token};

/// What a model pools at once: a text, or a query and a document.
#[derive(Debug, Clone)]
pub struct Passage {
    pub tokens: Vec<Token>,
    /// How many of the last tokens have the document's token type.
    pub(crate) second_part: usize,
}

impl From<Vec<Token>> for Passage {
    fn from(tokens: Vec<Token>) -> Self {
        Self { tokens, second_part: 0 }
    }
}

/// How a model embeds.
pub(super) struct Embedder {
    /// For a model that also generates.
    pooling: Option<Pooling>,
    ranks: bool,
    width: usize,
    before: Vec<Token>,
    after: Vec<Token>,
    /// What stands before a document, beside the `after` of its query.
    separator: Option<Token>,
    /// RoBERTa's tokenizer gives a document the same token type as its query.
    marks_document: bool,
}

impl Embedder {
    pub fn new(model: &ModelHandle) -> Self {
        let (before, after) = model.embedding_frame();
        Self {
            pooling: model.output_pooling(),
            ranks: model.is_encoder() && model.is_reranker(),
            width: model.embedding_width(),
            before,
            after,
            separator: model.pair_separator(),
            marks_document: model.has_berts_tokenizer(),
        }
    }
}

impl Engine {
    /// The numbers in one embedding.
    pub fn embedding_width(&self) -> usize {
        self.embedder.width
    }

    pub fn check_embeds(&self) -> Result<(), Error> {
        let is_unusable =
            matches!(self.runner, Runner::Decoder(_)) && self.embedder.pooling.is_none();
        match self.embedder.ranks || is_unusable {
            true => Err(Error::invalid(Argument::Model, "its pooling is not one for embeddings")),
            false => Ok(()),
        }
    }

    /// Whether it is a cross-encoder, which scores a `pair`.
    pub fn ranks(&self) -> bool {
        self.embedder.ranks
    }

    /// A text between the tokens that the model wants around it. The text yields no control token.
    /// With `cut`, it loses what the window has no room for. Without, it may stop past `most_counted`.
    pub fn passage(&self, text: &str, cut: bool) -> Result<Passage, TextError> {
        Ok(self.closed(self.embedder.before.clone(), text, cut)?.into())
    }

    /// The `passage` of a query, followed by a document. Only the document is cut.
    pub fn pair(&self, query: &Passage, document: &str, cut: bool) -> Result<Passage, TextError> {
        let start = query.tokens.iter().copied().chain(self.embedder.separator).collect();
        let tokens = self.closed(start, document, cut)?;
        let marked = self.embedder.marks_document.then(|| tokens.len() - query.tokens.len());
        Ok(Passage { tokens, second_part: marked.unwrap_or(0) })
    }

    fn closed(
        &self,
        mut tokens: Vec<Token>,
        text: &str,
        cut: bool,
    ) -> Result<Vec<Token>, TextError> {
        let (start, after) = (tokens.len(), &self.embedder.after);
        let most = if cut { self.window() } else { self.most_counted() };
        self.tokenizer.encode(text, false, false, most, &mut tokens)?;
        if cut {
            tokens.truncate(self.window().saturating_sub(after.len()).max(start + 1));
        }
        tokens.extend(after);
        Ok(tokens)
    }

    /// In the groups that `pool` takes. An encoder has several in one pass.
    pub fn groups<'a>(&self, mut passages: &'a [Passage]) -> Vec<&'a [Passage]> {
        let most = if matches!(self.runner, Runner::Encoder(_)) { ENCODER_PASS_TEXTS } else { 1 };
        let mut groups = Vec::new();
        while !passages.is_empty() {
            let totals = passages.iter().take(most).scan(0, |total, passage| {
                *total += passage.tokens.len();
                Some(*total)
            });
            let count = totals.take_while(|&total| total <= ENCODER_PASS_TOKENS).count();
            groups.extend(passages.split_off(..count.max(1)));
        }
        groups
    }

    /// For each of a group, its embedding or its scores. A model has its own pooling, or else the
    /// mean. Nothing is normalised.
    pub fn pool(
        &self,
        group: &[Passage],
        owner: Option<&str>,
    ) -> Result<Pending<Vec<Vec<f32>>>, Error> {
        for Passage { tokens, .. } in group {
            self.tokenizer.vocabulary().check_as(Argument::Prompt, tokens)?;
            self.check_length(tokens)?;
        }
        match (&self.runner, group, self.embedder.pooling) {
            (Runner::Encoder(worker), ..) => {
                let (answer, answered) = oneshot::channel();
                worker.send(EncoderTask {
                    passages: group.to_vec(),
                    origin: self.new_origin(owner),
                    admission: self.admissions.take(owner, Argument::Prompt, 1)?,
                    queued: Instant::now(),
                    answer,
                })?;
                Ok(Pending::new(answered, Some))
            }
            (Runner::Decoder(_), [passage], Some(pooling)) => {
                let mut query = Query::new(passage.tokens.clone());
                query.owner = owner.map(str::to_owned);
                let sum = vec![0.0; self.embedder.width];
                let answer = Answer::Embedding { pooling, sum, count: 0 };
                Ok(self.ask(&query, vec![answer], mean)?.remove(0))
            }
            _ => Err(Error::invalid(Argument::Model, "it can't pool these in one pass")),
        }
    }
}

fn mean(answer: Answer) -> Option<Vec<Vec<f32>>> {
    match answer {
        Answer::Embedding { sum, count, .. } => {
            Some(vec![sum.iter().map(|sum| (sum / count as f64) as f32).collect()])
        }
        _ => None,
    }
}
