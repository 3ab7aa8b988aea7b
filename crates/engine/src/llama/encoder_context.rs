//! A model that sees a whole text at once, and only makes embeddings or scores.

use std::sync::Arc;

use llama_cpp_sys_2 as sys;
use logitbox_kernels::Kernels;

use super::ModelHandle;
use super::context::LlamaContext;
use super::observer::Observer;
use crate::backend::BatchEntry;
use crate::limits::{ENCODER_PASS_TEXTS, ENCODER_PASS_TOKENS};
use crate::{ModelOptions, Passage};

pub(crate) struct EncoderContext {
    context: LlamaContext,
    /// Boxed, because the context points to it.
    observer: Box<Observer>,
}

impl EncoderContext {
    pub fn new(
        model: Arc<ModelHandle>,
        window: usize,
        options: &ModelOptions,
    ) -> Result<Self, String> {
        // llama.cpp aborts unless a pass could be shared equally among the most texts.
        let capacity = window.max(ENCODER_PASS_TOKENS).next_multiple_of(ENCODER_PASS_TEXTS);
        let pooling = model.pooling();
        // No pass mixes requests, so nothing need be given up for exactness.
        let kernels = Kernels::new(false).filter(|_| options.own_kernels && !model.uses_gpu);
        let observer = Box::new(Observer::new(kernels));
        let context = LlamaContext::new(model, options, capacity, |params| {
            (params.n_ctx, params.n_seq_max) = (capacity as u32, ENCODER_PASS_TEXTS as u32);
            (params.embeddings, params.pooling_type, params.kv_unified) = (true, pooling, true);
            observer.attach(params);
        })?;
        let tokens = vec![context.model.any_token()];
        let mut encoder = Self { context, observer };
        let output = encoder.encode(&[Passage { tokens, second_part: 0 }])?;
        encoder.rest();
        match output.iter().flatten().all(|value| value.is_finite()) {
            true => Ok(encoder),
            false => Err("the model's output isn't finite".into()),
        }
    }

    /// Each is pooled by llama.cpp.
    pub fn encode(&mut self, passages: &[Passage]) -> Result<Vec<Vec<f32>>, String> {
        if passages.len() > ENCODER_PASS_TEXTS {
            return Err("the batch is out of range".into());
        }
        let (mut batch, mut second_parts) = (Vec::new(), Vec::new());
        for (slot, Passage { tokens, second_part }) in passages.iter().enumerate() {
            let entry =
                |(position, &token)| BatchEntry { slot, position, token, wants_logits: true };
            batch.extend(tokens.iter().enumerate().map(entry));
            second_parts.extend(batch.len() - second_part..batch.len());
        }
        self.observer.second_parts.replace(second_parts);
        self.observer.kernels.iter().for_each(|kernels| kernels.begin_pass(std::iter::empty()));
        let context = &mut self.context;
        context.leave_cores(0);
        // SAFETY: each passage is one sequence from its start, and a null memory is ignored.
        unsafe {
            sys::llama_memory_clear(context.memory(), false);
            context.decode(&batch)?;
        }
        let width = if context.model.is_reranker() { 1 } else { context.model.embedding_width() };
        // SAFETY: a pooled output has that many values, and stays until the next pass.
        let pooled = |slot| unsafe {
            let values = sys::llama_get_embeddings_seq(context.raw.as_ptr(), slot as i32);
            (!values.is_null()).then(|| std::slice::from_raw_parts(values, width).to_vec())
        };
        (0..passages.len()).map(pooled).collect::<Option<_>>().ok_or("it gave no output".into())
    }

    /// No pass is due for now.
    pub fn rest(&mut self) {
        self.context.rest();
    }
}
