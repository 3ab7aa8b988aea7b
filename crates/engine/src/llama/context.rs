//! A llama.cpp context with its batch, and the threads that run its passes.

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use llama_cpp_sys_2 as sys;

use super::ModelHandle;
use super::log::{is_lack_of_memory, with_reason};
use super::neighbours::Neighbours;
use crate::ModelOptions;
use crate::backend::BatchEntry;
use crate::engine::usable_cores;

/// ggml's own limit.
const MAX_THREADS: usize = 512;

/// The contexts of this process that aren't at rest. They share the cores equally.
static WORKING: AtomicUsize = AtomicUsize::new(0);

pub(super) struct LlamaContext {
    pub raw: NonNull<sys::llama_context>,
    pub model: Arc<ModelHandle>,
    batch: sys::llama_batch,
    capacity: usize,
    threads: usize,
    usable_cores: usize,
    /// `None` if the operator chose the threads.
    neighbours: Option<Neighbours>,
    is_working: bool,
}

// SAFETY: a context may be used from any thread, one at a time, and this is its only owner.
unsafe impl Send for LlamaContext {}

impl LlamaContext {
    /// A pass takes up to `capacity` tokens. `configure` sets all else that isn't the default.
    pub fn new(
        model: Arc<ModelHandle>,
        options: &ModelOptions,
        capacity: usize,
        configure: impl FnOnce(&mut sys::llama_context_params),
    ) -> Result<Self, String> {
        let (threads, usable_cores) = (options.thread_count(), usable_cores());
        if threads > MAX_THREADS {
            return Err(format!("threads is {threads}, not 1 to {MAX_THREADS}"));
        }
        // SAFETY: returns a plain struct.
        let mut params = unsafe { sys::llama_context_default_params() };
        (params.n_batch, params.n_ubatch) = (capacity as u32, capacity as u32);
        (params.n_threads, params.n_threads_batch) = (threads as i32, threads as i32);
        params.no_perf = true;
        configure(&mut params);
        let raw = with_reason(|| {
            // SAFETY: the model is loaded, and `Self` keeps it alive for as long as the context.
            NonNull::new(unsafe { sys::llama_init_from_model(model.raw.as_ptr(), params) })
        })
        .map_err(|reason| match is_lack_of_memory(&reason) {
            true => format!("there is too little memory; lower `context` or `cache_mb`: {reason}"),
            false => reason,
        })?;
        // SAFETY: allocates arrays of this length, which `drop` frees.
        let batch = unsafe { sys::llama_batch_init(capacity as i32, 0, 1) };
        let neighbours = options.threads.is_none().then(|| Neighbours::new(usable_cores));
        Ok(Self {
            raw,
            model,
            batch,
            capacity,
            threads,
            usable_cores,
            neighbours,
            is_working: false,
        })
    }

    /// Null for a model without a KV cache.
    pub fn memory(&self) -> sys::llama_memory_t {
        // SAFETY: the context is alive.
        unsafe { sys::llama_get_memory(self.raw.as_ptr()) }
    }

    /// # Safety
    /// Each slot, each position and the number of outputs must be within the context's settings.
    pub unsafe fn decode(&mut self, batch: &[BatchEntry]) -> Result<(), String> {
        let size = self.model.vocabulary_size();
        if batch.len() > self.capacity || batch.iter().any(|entry| entry.token as usize >= size) {
            return Err("the batch is out of range".into());
        }
        for (row, entry) in batch.iter().enumerate() {
            // SAFETY: each array has `capacity` entries, and each `seq_id` entry has one id.
            unsafe {
                *self.batch.token.add(row) = entry.token as i32;
                *self.batch.pos.add(row) = entry.position as i32;
                *self.batch.n_seq_id.add(row) = 1;
                **self.batch.seq_id.add(row) = entry.slot as i32;
                *self.batch.logits.add(row) = entry.wants_logits.into();
            }
        }
        self.batch.n_tokens = batch.len() as i32;
        with_reason(|| {
            // SAFETY: the first `n_tokens` entries were just written, and all are in range.
            let status = unsafe { sys::llama_decode(self.raw.as_ptr(), self.batch) };
            (status == 0).then_some(())
        })
    }

    /// The model's threads wait for each other after every operation, so one that has to share its
    /// core, with a `busy` plugin, another model or another process, would hold up all.
    pub fn leave_cores(&mut self, busy: usize) {
        if !std::mem::replace(&mut self.is_working, true) {
            WORKING.fetch_add(1, Ordering::Relaxed);
            self.neighbours.iter_mut().for_each(Neighbours::wake);
        }
        let left = self.neighbours.as_mut().and_then(Neighbours::free_cores);
        let free = left.unwrap_or(self.usable_cores.max(self.threads)).saturating_sub(busy);
        let threads = self.threads.min(free / WORKING.load(Ordering::Relaxed)).max(1) as i32;
        // SAFETY: the context is alive, and no pass is running.
        unsafe { sys::llama_set_n_threads(self.raw.as_ptr(), threads, threads) };
    }

    pub fn rest(&mut self) {
        if std::mem::take(&mut self.is_working) {
            WORKING.fetch_sub(1, Ordering::Relaxed);
        }
        end_workers();
    }
}

/// Ends this thread's OpenMP workers. Once a process has more of those than cores, even idle ones
/// of another model, libgomp sleeps at each barrier, and a pass takes several times as long.
fn end_workers() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        const SOFT: std::ffi::c_int = 1;
        unsafe extern "C" {
            fn omp_pause_resource_all(kind: std::ffi::c_int) -> std::ffi::c_int;
        }
        // SAFETY: no parallel region is running on this thread.
        unsafe { omp_pause_resource_all(SOFT) };
    }
}

impl Drop for LlamaContext {
    fn drop(&mut self) {
        self.rest();
        // SAFETY: both were allocated in `new`, and nothing else holds them.
        unsafe {
            sys::llama_batch_free(self.batch);
            sys::llama_free(self.raw.as_ptr());
        }
    }
}
