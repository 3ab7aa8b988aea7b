//! A model that sees a whole text at once, and only makes embeddings.

use std::sync::Arc;

use llama_cpp_sys_2 as sys;

use super::Model;
use super::context::Context;
use crate::ModelOptions;
use crate::scheduler::{Backend, BatchEntry};

/// It has one slot, so an embedding never depends on other requests.
pub(crate) struct EncoderBackend {
    context: Context,
    window: usize,
    /// Of the last pass, pooled by llama.cpp.
    embedding: Vec<f32>,
}

impl EncoderBackend {
    pub fn new(model: Arc<Model>, window: usize, options: &ModelOptions) -> Result<Self, String> {
        let pooling = model.pooling();
        if pooling == sys::LLAMA_POOLING_TYPE_RANK {
            return Err("it is a reranker, which neither generates text nor embeds it".into());
        }
        let context = Context::new(model, options, window, |params| {
            (params.n_ctx, params.n_seq_max) = (window as u32, 1);
            (params.embeddings, params.pooling_type) = (true, pooling);
        })?;
        Ok(Self { context, window, embedding: Vec::new() })
    }
}

impl Backend for EncoderBackend {
    fn evaluate(&mut self, batch: &[BatchEntry], _: &[usize]) -> Result<(), String> {
        if !batch.iter().zip(0..).all(|(entry, at)| (entry.slot, entry.position) == (0, at)) {
            return Err("an encoder needs one whole text".into());
        }
        let with_output = |entry: &BatchEntry| BatchEntry { wants_logits: true, ..*entry };
        let batch: Vec<_> = batch.iter().map(with_output).collect();
        // SAFETY: the batch is one sequence from its start, and a null memory is ignored. A pooled
        // embedding has the model's output width, and stays until the next pass.
        unsafe {
            sys::llama_memory_clear(self.context.memory(), false);
            self.context.decode(&batch)?;
            let pooled = sys::llama_get_embeddings_seq(self.context.raw.as_ptr(), 0);
            if pooled.is_null() {
                return Err("it gave no embedding".into());
            }
            let width = self.context.model.embedding_width();
            std::slice::from_raw_parts(pooled, width).clone_into(&mut self.embedding);
        }
        Ok(())
    }

    fn states(&self, _: usize) -> &[f32] {
        &self.embedding
    }

    fn logits(&self, _: usize) -> &[f32] {
        &[]
    }

    fn truncate(&mut self, _: usize, _: usize) -> usize {
        0
    }

    fn can_truncate(&self) -> bool {
        false
    }

    fn copy(&mut self, _: usize, _: usize) {
        unreachable!("there is one slot");
    }

    fn window(&self) -> usize {
        self.window
    }

    fn batch_tokens(&self) -> usize {
        self.window
    }

    fn rest(&mut self) {
        self.context.rest();
    }

    fn leave_cores(&mut self, busy: usize) {
        self.context.leave_cores(busy);
    }
}
