//! A model that sees a whole text at once, and only makes embeddings.

use std::sync::Arc;

use llama_cpp_sys_2 as sys;

use super::ModelHandle;
use super::context::LlamaContext;
use crate::scheduler::BatchEntry;
use crate::{ModelOptions, Token};

pub(crate) struct EncoderContext(LlamaContext);

impl EncoderContext {
    pub fn new(
        model: Arc<ModelHandle>,
        window: usize,
        options: &ModelOptions,
    ) -> Result<Self, String> {
        let pooling = model.pooling();
        if pooling == sys::LLAMA_POOLING_TYPE_RANK {
            return Err("it is a reranker, which neither generates text nor embeds it".into());
        }
        let context = LlamaContext::new(model, options, window, |params| {
            (params.n_ctx, params.n_seq_max) = (window as u32, 1);
            (params.embeddings, params.pooling_type) = (true, pooling);
        });
        context.map(Self)
    }

    /// Pooled by llama.cpp.
    pub fn embed(&mut self, tokens: &[Token]) -> Result<Vec<f32>, String> {
        let Self(context) = self;
        let entry =
            |(position, &token)| BatchEntry { slot: 0, position, token, wants_logits: true };
        let batch: Vec<_> = tokens.iter().enumerate().map(entry).collect();
        context.leave_cores(0);
        // SAFETY: the batch is one sequence from its start, and a null memory is ignored. A pooled
        // embedding has the model's output width, and stays until the next pass.
        unsafe {
            sys::llama_memory_clear(context.memory(), false);
            context.decode(&batch)?;
            let pooled = sys::llama_get_embeddings_seq(context.raw.as_ptr(), 0);
            if pooled.is_null() {
                return Err("it gave no embedding".into());
            }
            Ok(std::slice::from_raw_parts(pooled, context.model.embedding_width()).to_vec())
        }
    }

    /// No pass is due for now.
    pub fn rest(&mut self) {
        self.0.rest();
    }
}
