use std::collections::BTreeMap;
use std::sync::Arc;

use llama_cpp_sys_2 as sys;

use super::ModelHandle;
use super::context::LlamaContext;
use super::kernels::Kernels;
use super::observer::Observer;
use crate::ModelOptions;
use crate::limits::{BATCH_EXTRA_OUTPUTS, BATCH_TOKENS};
use crate::scheduler::{Backend, BatchEntry};

/// A cache up to this size is copied through a buffer. A larger one is copied in place, which always
/// takes the whole window.
const BUFFERED_COPY_BYTES: usize = 32 << 20;

/// A model that generates text, with a KV cache for each slot.
pub(crate) struct LlamaBackend {
    context: LlamaContext,
    /// Boxed, because the context points to it.
    observer: Box<Observer>,
    /// What the observer kept of the last pass.
    states: BTreeMap<usize, Vec<f32>>,
    slots: usize,
    window: usize,
    has_pending_copy: bool,
}

impl LlamaBackend {
    pub fn new(
        model: Arc<ModelHandle>,
        window: usize,
        options: &ModelOptions,
    ) -> Result<Self, String> {
        let slots = options.parallel;
        // llama.cpp shortens a batch to the size of all caches together.
        let cells = u32::try_from((window * slots).max(BATCH_TOKENS));
        let cells = cells.map_err(|_| "context × parallel is too large")?;
        let kernels =
            Kernels::new(options.exact).filter(|_| options.own_kernels && !model.uses_gpu);
        let observer = Box::new(Observer::new(kernels));
        let context = LlamaContext::new(model, options, BATCH_TOKENS, |params| {
            params.n_ctx = cells;
            params.n_seq_max = slots as u32;
            params.n_outputs_max = (slots + BATCH_EXTRA_OUTPUTS) as u32;
            params.swa_full = false;
            // A cache per slot keeps its cells in order of position, and attention sums them in
            // that order.
            params.kv_unified = false;
            observer.attach(params);
        })?;
        let states = BTreeMap::new();
        let mut backend =
            Self { context, observer, states, slots, window, has_pending_copy: false };
        if backend.context.memory().is_null() {
            return Err("it has no KV cache, yet its file doesn't say that it is an encoder".into());
        }
        // One pass shows which operations the model has, and brings its weights into memory.
        backend.leave_cores(0);
        backend
            .evaluate(&[BatchEntry { slot: 0, position: 0, token: 0, wants_logits: true }], &[])?;
        backend.truncate(0, 0);
        backend.rest();
        Ok(backend)
    }

    /// Why logits could depend on the batch or the cache, even with the settings of exact mode.
    pub fn exactness_obstacle(&self) -> Option<&'static str> {
        match &self.observer.kernels {
            _ if self.context.model.uses_gpu => Some("GPU kernels depend on the size of the batch"),
            _ if self.context.model.is_recurrent() => Some("the model is recurrent"),
            _ if self.context.model.sliding_window() > 0 => Some("the model has a sliding window"),
            None => Some("it needs `own_kernels`, and an x86 processor with AVX2"),
            Some(kernels) if kernels.took_every_node() => None,
            Some(_) => {
                Some("the model has experts, or a kind of attention without an exact kernel")
            }
        }
    }

    fn accepts(&self, batch: &[BatchEntry]) -> bool {
        let outputs = batch.iter().filter(|entry| entry.wants_logits).count();
        outputs <= self.slots + BATCH_EXTRA_OUTPUTS
            && batch.iter().all(|entry| entry.slot < self.slots && entry.position < self.window)
    }
}

impl Backend for LlamaBackend {
    fn evaluate(&mut self, batch: &[BatchEntry], layers: &[usize]) -> Result<(), String> {
        if !self.accepts(batch) {
            return Err("the batch is out of range".into());
        }
        self.has_pending_copy = false;
        self.observer.states.replace(layers.iter().map(|&layer| (layer, Vec::new())).collect());
        self.observer.tokens.set(batch.len());
        // SAFETY: `accepts` checked the batch.
        let decoded = unsafe { self.context.decode(batch) };
        self.states = self.observer.states.take();
        decoded
    }

    fn states(&self, layer: usize) -> &[f32] {
        self.states.get(&layer).map_or(&[], Vec::as_slice)
    }

    fn logits(&self, row: usize) -> &[f32] {
        // SAFETY: the context is alive, and a row without logits gives a null pointer.
        let logits = unsafe { sys::llama_get_logits_ith(self.context.raw.as_ptr(), row as i32) };
        assert!(!logits.is_null(), "row {row} of the batch has no logits");
        // SAFETY: a row has one value per token, and stays until `evaluate` borrows `self` again.
        unsafe { std::slice::from_raw_parts(logits, self.context.model.vocabulary_size()) }
    }

    fn truncate(&mut self, slot: usize, keep: usize) -> usize {
        assert!(slot < self.slots, "there is no slot {slot}");
        let (memory, slot) = (self.context.memory(), slot as i32);
        // SAFETY: the memory belongs to the live context, and the slot is in range.
        unsafe {
            if keep > 0 && sys::llama_memory_seq_rm(memory, slot, keep as i32, -1) {
                // A sliding window may have let go of tokens that the next position needs.
                let oldest = usize::try_from(sys::llama_memory_seq_pos_min(memory, slot));
                let needed = (keep + 1).saturating_sub(self.context.model.sliding_window());
                if oldest.is_ok_and(|oldest| oldest <= needed) {
                    return keep;
                }
            }
            sys::llama_memory_seq_rm(memory, slot, -1, -1);
        }
        0
    }

    fn can_truncate(&self) -> bool {
        !self.context.model.is_recurrent()
    }

    fn copy(&mut self, from: usize, to: usize) {
        assert!(from.max(to) < self.slots && from != to, "cannot copy slot {from} to {to}");
        let (context, memory) = (self.context.raw.as_ptr(), self.context.memory());
        let (from, to) = (from as i32, to as i32);
        // SAFETY: both slots are in range, and the buffer has the size that llama.cpp asked for.
        unsafe {
            sys::llama_memory_seq_rm(memory, to, -1, -1);
            let size = sys::llama_state_seq_get_size(context, from);
            // A copy in place waits for the next pass, so until then no buffer may be read or written.
            if size <= BUFFERED_COPY_BYTES && !self.has_pending_copy {
                let mut state = vec![0; size];
                if sys::llama_state_seq_get_data(context, state.as_mut_ptr(), size, from) == size
                    && sys::llama_state_seq_set_data(context, state.as_ptr(), size, to) == size
                {
                    return;
                }
            }
            sys::llama_memory_seq_cp(memory, from, to, -1, -1);
        }
        self.has_pending_copy = true;
    }

    fn window(&self) -> usize {
        self.window
    }

    fn rest(&mut self) {
        self.context.rest();
    }

    fn leave_cores(&mut self, busy: usize) {
        self.context.leave_cores(busy);
    }
}
