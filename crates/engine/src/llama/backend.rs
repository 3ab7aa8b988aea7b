use std::num::NonZeroUsize;
use std::ptr::NonNull;
use std::sync::Arc;

use llama_cpp_sys_2 as sys;

use super::Model;
use super::log::with_reason;
use crate::ModelOptions;
use crate::limits::{BATCH_DRAFT_TOKENS, BATCH_TOKENS};
use crate::scheduler::{Backend, BatchEntry};

/// ggml's own limit.
const MAX_THREADS: usize = 512;

/// A cache up to this size is copied through a buffer. A larger one is copied in place, which always
/// takes the whole window.
const BUFFERED_COPY_BYTES: usize = 32 << 20;

/// A llama.cpp context: the KV caches and the buffers of a forward pass.
pub(crate) struct LlamaBackend {
    context: NonNull<sys::llama_context>,
    batch: sys::llama_batch,
    model: Arc<Model>,
    slots: usize,
    window: usize,
    threads: usize,
    usable_cores: usize,
    has_pending_copy: bool,
}

// SAFETY: a context may be used from any thread, one at a time, and this is its only owner.
unsafe impl Send for LlamaBackend {}

impl LlamaBackend {
    pub fn new(
        model: Arc<Model>,
        window: usize,
        exact: bool,
        options: &ModelOptions,
    ) -> Result<Self, String> {
        let slots = options.parallel;
        // This respects the affinity mask and a container's quota.
        let usable_cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        // Two threads on one core only wait for each other.
        let default_threads = || num_cpus::get_physical().min(usable_cores);
        let threads = options.threads.map_or_else(default_threads, NonZeroUsize::get);
        if threads > MAX_THREADS {
            return Err(format!("threads is {threads}, not 1 to {MAX_THREADS}"));
        }
        // llama.cpp shortens a batch to the size of all caches together.
        let cells = (window * slots).max(BATCH_TOKENS);

        // SAFETY: returns a plain struct.
        let mut params = unsafe { sys::llama_context_default_params() };
        params.n_ctx = u32::try_from(cells).map_err(|_| "context × parallel is too large")?;
        params.n_batch = BATCH_TOKENS as u32;
        params.n_ubatch = BATCH_TOKENS as u32;
        params.n_seq_max = slots as u32;
        params.n_outputs_max = (slots + BATCH_DRAFT_TOKENS) as u32;
        params.n_threads = threads as i32;
        params.n_threads_batch = threads as i32;
        params.no_perf = true;
        params.swa_full = false;
        // A cache per slot keeps its cells in order of position, and attention sums them in that order.
        params.kv_unified = false;
        if exact {
            // With K and V of one type, flash attention switches kernels on the size of the batch
            // and of the cache, and each kernel rounds differently.
            params.flash_attn_type = sys::LLAMA_FLASH_ATTN_TYPE_ENABLED;
            params.type_k = sys::GGML_TYPE_F16;
            params.type_v = sys::GGML_TYPE_BF16;
        }
        let context = with_reason(|| {
            // SAFETY: the model is loaded, and `Self` keeps it alive for as long as the context.
            NonNull::new(unsafe { sys::llama_init_from_model(model.raw.as_ptr(), params) })
        })?;
        let backend = Self {
            context,
            // SAFETY: allocates arrays of this length, which `drop` frees.
            batch: unsafe { sys::llama_batch_init(BATCH_TOKENS as i32, 0, 1) },
            model,
            slots,
            window,
            threads,
            usable_cores,
            has_pending_copy: false,
        };
        if backend.memory().is_null() {
            return Err("it makes embeddings and doesn't generate text".into());
        }
        Ok(backend)
    }

    fn memory(&self) -> sys::llama_memory_t {
        // SAFETY: the context is alive.
        unsafe { sys::llama_get_memory(self.context.as_ptr()) }
    }

    fn accepts(&self, batch: &[BatchEntry]) -> bool {
        let vocabulary_size = self.model.vocabulary_size();
        let in_range = |entry: &BatchEntry| {
            (entry.token as usize) < vocabulary_size
                && entry.slot < self.slots
                && entry.position < self.window
        };
        let outputs = batch.iter().filter(|entry| entry.wants_logits).count();
        batch.len() <= BATCH_TOKENS
            && outputs <= self.slots + BATCH_DRAFT_TOKENS
            && batch.iter().all(in_range)
    }
}

impl Backend for LlamaBackend {
    fn evaluate(&mut self, batch: &[BatchEntry]) -> Result<(), String> {
        if !self.accepts(batch) {
            return Err("the batch is out of range".into());
        }
        for (row, entry) in batch.iter().enumerate() {
            // SAFETY: each array has `BATCH_TOKENS` entries, and each `seq_id` entry has one id.
            unsafe {
                *self.batch.token.add(row) = entry.token as i32;
                *self.batch.pos.add(row) = entry.position as i32;
                *self.batch.n_seq_id.add(row) = 1;
                **self.batch.seq_id.add(row) = entry.slot as i32;
                *self.batch.logits.add(row) = entry.wants_logits.into();
            }
        }
        self.batch.n_tokens = batch.len() as i32;
        self.has_pending_copy = false;
        with_reason(|| {
            // SAFETY: the first `n_tokens` entries were just written, and all are in range.
            let status = unsafe { sys::llama_decode(self.context.as_ptr(), self.batch) };
            (status == 0).then_some(())
        })
    }

    fn logits(&self, row: usize) -> &[f32] {
        // SAFETY: the context is alive, and a row without logits gives a null pointer.
        let logits = unsafe { sys::llama_get_logits_ith(self.context.as_ptr(), row as i32) };
        assert!(!logits.is_null(), "row {row} of the batch has no logits");
        // SAFETY: a row has one value per token, and stays until `evaluate` borrows `self` again.
        unsafe { std::slice::from_raw_parts(logits, self.model.vocabulary_size()) }
    }

    fn truncate(&mut self, slot: usize, keep: usize) -> usize {
        assert!(slot < self.slots, "there is no slot {slot}");
        let (memory, slot) = (self.memory(), slot as i32);
        // SAFETY: the memory belongs to the live context, and the slot is in range.
        unsafe {
            if keep > 0 && sys::llama_memory_seq_rm(memory, slot, keep as i32, -1) {
                // A sliding window may have let go of tokens that the next position needs.
                let oldest = usize::try_from(sys::llama_memory_seq_pos_min(memory, slot));
                let needed = keep.saturating_sub(self.model.sliding_window());
                if oldest.is_ok_and(|oldest| oldest <= needed) {
                    return keep;
                }
            }
            sys::llama_memory_seq_rm(memory, slot, -1, -1);
        }
        0
    }

    fn can_truncate(&self) -> bool {
        !self.model.is_recurrent()
    }

    fn copy(&mut self, from: usize, to: usize) {
        assert!(from.max(to) < self.slots && from != to, "cannot copy slot {from} to {to}");
        let (context, memory) = (self.context.as_ptr(), self.memory());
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

    /// The model's threads wait for each other after every operation, so one that has to share its
    /// core would hold up all.
    fn leave_cores(&mut self, busy: usize) {
        let cores = self.usable_cores.max(self.threads);
        let threads = self.threads.min(cores.saturating_sub(busy)).max(1) as i32;
        // SAFETY: the context is alive, and no pass is running.
        unsafe { sys::llama_set_n_threads(self.context.as_ptr(), threads, threads) };
    }
}

impl Drop for LlamaBackend {
    fn drop(&mut self) {
        // SAFETY: both were allocated in `new`, and nothing else holds them.
        unsafe {
            sys::llama_batch_free(self.batch);
            sys::llama_free(self.context.as_ptr());
        }
    }
}
