use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::ptr::NonNull;
use std::sync::Arc;

use llama_cpp_sys_2 as sys;

use super::Model;
use super::kernels::Kernels;
use super::log::with_reason;
use super::observer::Observer;
use crate::ModelOptions;
use crate::limits::{BATCH_EXTRA_OUTPUTS, BATCH_TOKENS};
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
    /// Boxed, because the context points to it.
    observer: Box<Observer>,
    /// What the observer kept of the last pass.
    states: BTreeMap<usize, Vec<f32>>,
    slots: usize,
    window: usize,
    threads: usize,
    usable_cores: usize,
    has_pending_copy: bool,
}

// SAFETY: a context may be used from any thread, one at a time, and this is its only owner.
unsafe impl Send for LlamaBackend {}

impl LlamaBackend {
    pub fn new(model: Arc<Model>, window: usize, options: &ModelOptions) -> Result<Self, String> {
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
        params.n_outputs_max = (slots + BATCH_EXTRA_OUTPUTS) as u32;
        params.n_threads = threads as i32;
        params.n_threads_batch = threads as i32;
        params.no_perf = true;
        params.swa_full = false;
        // A cache per slot keeps its cells in order of position, and attention sums them in that order.
        params.kv_unified = false;
        let kernels =
            Kernels::new(options.exact).filter(|_| options.own_kernels && !model.uses_gpu);
        let observer = Box::new(Observer { kernels, states: Default::default() });
        observer.attach(&mut params);
        let context = with_reason(|| {
            // SAFETY: the model is loaded, and `Self` keeps it alive for as long as the context.
            NonNull::new(unsafe { sys::llama_init_from_model(model.raw.as_ptr(), params) })
        })?;
        let mut backend = Self {
            context,
            // SAFETY: allocates arrays of this length, which `drop` frees.
            batch: unsafe { sys::llama_batch_init(BATCH_TOKENS as i32, 0, 1) },
            model,
            observer,
            states: BTreeMap::new(),
            slots,
            window,
            threads,
            usable_cores,
            has_pending_copy: false,
        };
        if backend.memory().is_null() {
            return Err("it makes embeddings and doesn't generate text".into());
        }
        // One pass shows which operations the model has, and brings its weights into memory.
        backend
            .evaluate(&[BatchEntry { slot: 0, position: 0, token: 0, wants_logits: true }], &[])?;
        backend.truncate(0, 0);
        backend.rest();
        Ok(backend)
    }

    /// Why logits could depend on the batch or the cache, even with the settings of exact mode.
    pub fn exactness_obstacle(&self) -> Option<&'static str> {
        match &self.observer.kernels {
            _ if self.model.uses_gpu => Some("GPU kernels depend on the size of the batch"),
            _ if self.model.is_recurrent() => Some("the model is recurrent"),
            _ if self.model.sliding_window() > 0 => Some("the model has a sliding window"),
            None => Some("it needs `own_kernels`, and an x86 processor with AVX2"),
            Some(kernels) if kernels.took_every_node() => None,
            Some(_) => {
                Some("the model has experts, or a kind of attention without an exact kernel")
            }
        }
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
            && outputs <= self.slots + BATCH_EXTRA_OUTPUTS
            && batch.iter().all(in_range)
    }
}

impl Backend for LlamaBackend {
    fn evaluate(&mut self, batch: &[BatchEntry], layers: &[usize]) -> Result<(), String> {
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
        self.observer.states.replace(layers.iter().map(|&layer| (layer, Vec::new())).collect());
        let decoded = with_reason(|| {
            // SAFETY: the first `n_tokens` entries were just written, and all are in range.
            let status = unsafe { sys::llama_decode(self.context.as_ptr(), self.batch) };
            (status == 0).then_some(())
        });
        self.states = self.observer.states.take();
        decoded
    }

    fn states(&self, layer: usize) -> &[f32] {
        self.states.get(&layer).map_or(&[], Vec::as_slice)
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
                let needed = (keep + 1).saturating_sub(self.model.sliding_window());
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

    /// Ends this thread's OpenMP workers. Once a process has more of those than cores, even idle ones
    /// of another model, libgomp sleeps at each barrier, and a pass takes several times as long.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    fn rest(&mut self) {
        const SOFT: std::ffi::c_int = 1;
        unsafe extern "C" {
            fn omp_pause_resource_all(kind: std::ffi::c_int) -> std::ffi::c_int;
        }
        // SAFETY: no parallel region is running on this thread.
        unsafe { omp_pause_resource_all(SOFT) };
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
