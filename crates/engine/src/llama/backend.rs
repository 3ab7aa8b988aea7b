use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use llama_cpp_sys_2 as sys;
use logitbox_kernels::Kernels;

use super::ModelHandle;
use super::cells::Cells;
use super::context::LlamaContext;
use super::layers::LayerTaps;
use super::observer::Observer;
use crate::ModelOptions;
use crate::backend::{Backend, BatchEntry, Memory, PassTaps, Saved};
use crate::engine::Footprint;
use crate::limits::{BATCH_EXTRA_OUTPUTS, BATCH_TOKENS, SEGMENT_TOKENS, SPARE_SLOTS};

/// A model that generates text. Each slot is a sequence of llama.cpp's, and all share one KV cache.
pub(crate) struct LlamaBackend {
    context: LlamaContext,
    /// Boxed, because the context points to it.
    observer: Box<Observer>,
    /// What the observer kept of the last pass.
    layers: LayerTaps,
    memory: Memory,
    cells: Cells,
    capacity: usize,
    /// For each slot, its length when it was last restored. Before that a sliding window has gaps.
    restored: Vec<usize>,
    pub footprint: Footprint,
    /// Whether exact mode was asked for, and every pass so far has kept to it.
    pub is_exact: Arc<AtomicBool>,
}

impl LlamaBackend {
    /// Its slots hold `capacity` tokens together.
    pub fn new(
        model: Arc<ModelHandle>,
        capacity: usize,
        options: &ModelOptions,
    ) -> Result<Self, String> {
        let memory = model.memory();
        // For any other model, each further sequence takes memory of its own.
        let slots = options.parallel + if memory == Memory::Whole { SPARE_SLOTS } else { 0 };
        // llama.cpp shortens a batch to the size of the cache.
        let cells = u32::try_from((capacity + SEGMENT_TOKENS).max(BATCH_TOKENS));
        let cells = cells.map_err(|_| "context × parallel is too large")?;
        let kernels =
            Kernels::new(options.exact).filter(|_| options.own_kernels && !model.uses_gpu);
        let observer = Box::new(Observer::new(kernels));
        let context = LlamaContext::new(model, options, BATCH_TOKENS, |params| {
            (params.n_ctx, params.kv_unified, params.swa_full) = (cells, true, false);
            // One more, through which parts of a slot are saved and restored.
            params.n_seq_max = slots as u32 + 1;
            params.n_outputs_max = (slots + BATCH_EXTRA_OUTPUTS) as u32;
            observer.attach(params);
        })?;
        if context.memory().is_null() {
            return Err("it has no KV cache, yet its file doesn't say that it is an encoder".into());
        }
        let (cells, restored) = (Cells::new(slots), vec![0; slots]);
        let (layers, footprint) = Default::default();
        let is_exact = Arc::new(options.exact.into());
        Ok(Self {
            context,
            observer,
            layers,
            memory,
            cells,
            capacity,
            restored,
            footprint,
            is_exact,
        })
    }

    /// Why the logits of the passes so far could depend on the batch or the cache.
    fn obstacle_to_exactness(&self) -> Option<&'static str> {
        match &self.observer.kernels {
            _ if self.context.model.uses_gpu => Some("GPU kernels depend on the size of the batch"),
            _ if self.memory == Memory::Recurrent => Some("the model is recurrent"),
            None => Some(
                "it needs `own_kernels`, and an x86 processor with AVX2 on which they pass their check",
            ),
            Some(kernels) => kernels.obstacle_to_exactness(),
        }
    }

    /// The types of weights for which exact mode has cost speed so far.
    pub(super) fn slow_types(&self) -> Vec<String> {
        self.observer.kernels.as_ref().map(Kernels::slow_types).unwrap_or_default()
    }

    /// The bytes of all that a slot holds, and of its recurrent states and sliding windows alone.
    pub(super) fn state_sizes(&self, slot: usize) -> (usize, usize) {
        // SAFETY: the context is alive, and has this sequence.
        let size = |flags| unsafe {
            sys::llama_state_seq_get_size_ext(self.context.raw.as_ptr(), self.id(slot), flags)
        };
        (size(0), size(PARTIAL_ONLY))
    }

    /// Whether the model's head can be applied to a state, going by the last pass, which kept a layer.
    pub(super) fn has_plain_head(&self) -> bool {
        // SAFETY: the graph stays until the next pass.
        unsafe { self.layers.head() }.is_some()
    }

    /// With the spare ones.
    pub fn slots(&self) -> usize {
        self.restored.len()
    }

    fn id(&self, slot: usize) -> sys::llama_seq_id {
        assert!(slot < self.slots(), "there is no slot {slot}");
        slot as sys::llama_seq_id
    }

    fn spare_id(&self) -> sys::llama_seq_id {
        self.slots() as sys::llama_seq_id
    }

    /// Lets the sequence `to` have these positions of `from` too, and its recurrent state.
    fn share(&mut self, from: sys::llama_seq_id, to: sys::llama_seq_id, positions: Range<usize>) {
        let (start, end) = (positions.start as i32, positions.end as i32);
        // SAFETY: the memory belongs to the live context, and both ids came from this backend.
        unsafe { sys::llama_memory_seq_cp(self.context.memory(), from, to, start, end) };
    }

    /// Returns false if a recurrent state can't go back there.
    fn remove_from(&mut self, id: sys::llama_seq_id, position: usize) -> bool {
        // SAFETY: the memory belongs to the live context, and the id came from this backend.
        unsafe { sys::llama_memory_seq_rm(self.context.memory(), id, position as i32, -1) }
    }

    /// Whether a sliding window still has all the tokens that the position after `length` needs.
    fn has_window(&self, slot: usize, length: usize) -> bool {
        // SAFETY: the memory belongs to the live context, and has this sequence.
        let oldest = unsafe { sys::llama_memory_seq_pos_min(self.context.memory(), self.id(slot)) };
        let needed = (length + 1).saturating_sub(self.context.model.sliding_window());
        length >= self.restored[slot] && usize::try_from(oldest).is_ok_and(|old| old <= needed)
    }

    fn accepts(&self, batch: &[BatchEntry]) -> bool {
        let outputs = batch.iter().filter(|entry| entry.wants_logits).count();
        let trained = self.context.model.trained_context();
        outputs <= self.slots() + BATCH_EXTRA_OUTPUTS
            && batch.iter().all(|entry| entry.slot < self.slots() && entry.position < trained)
    }
}

/// `LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY`, a macro that the bindings lack.
const PARTIAL_ONLY: u32 = 1;

impl Backend for LlamaBackend {
    fn evaluate(&mut self, batch: &[BatchEntry], taps: &PassTaps) -> Result<(), String> {
        if !self.accepts(batch) {
            return Err("the batch is out of range".into());
        }
        batch.iter().for_each(|entry| self.cells.push(entry.slot));
        self.observer.layers.replace(LayerTaps::new(taps, batch));
        // For a recurrent model llama.cpp reorders the batch.
        let in_order = if self.memory == Memory::Recurrent { &[] } else { batch };
        let positions = || in_order.iter().map(|entry| entry.position as u32);
        self.observer.kernels.iter().for_each(|kernels| kernels.begin_pass(positions()));
        // SAFETY: `accepts` checked the batch.
        let decoded = unsafe { self.context.decode(batch) };
        self.layers = self.observer.layers.take();
        if let Some(why) = self.obstacle_to_exactness()
            && self.is_exact.swap(false, Ordering::Relaxed)
        {
            tracing::warn!("exact mode is off, so load can change a seed's output: {why}");
        }
        decoded?;
        self.layers.has_steered_all().then_some(()).ok_or("a layer could not be steered".into())
    }

    fn state(&self, layer: usize, row: usize) -> Option<&[f32]> {
        self.layers.state(layer, row)
    }

    fn through_head(&self, states: &[&[f32]]) -> Result<Vec<Vec<f32>>, String> {
        let fits = states.iter().all(|state| state.len() == self.context.model.width());
        // SAFETY: the graph stays until the next pass, and the widths are checked.
        let logits = unsafe {
            let head = self.layers.head().filter(|_| fits && !states.is_empty());
            let head = head.ok_or("this model's head can't be applied to another layer")?;
            let threads = sys::llama_n_threads(self.context.raw.as_ptr());
            head.apply(states, self.observer.kernels.as_ref(), threads)
        };
        let size = self.context.model.vocabulary_size();
        let logits = logits.filter(|rows| rows.iter().all(|row| row.len() == size));
        logits.ok_or("the model's head failed on another layer".into())
    }

    fn logits(&self, row: usize) -> &[f32] {
        // SAFETY: the context is alive, and a row without logits gives a null pointer.
        let logits = unsafe { sys::llama_get_logits_ith(self.context.raw.as_ptr(), row as i32) };
        assert!(!logits.is_null(), "row {row} of the batch has no logits");
        // SAFETY: a row has one value per token, and stays until `evaluate` borrows `self` again.
        unsafe { std::slice::from_raw_parts(logits, self.context.model.vocabulary_size()) }
    }

    fn memory(&self) -> Memory {
        self.memory
    }

    fn capacity(&self) -> usize {
        self.capacity
    }

    fn free_cells(&self) -> usize {
        self.capacity.saturating_sub(self.cells.in_use())
    }

    fn bytes_taken(&self) -> usize {
        self.footprint.bytes(self.cells.most_in_use(), self.slots())
    }

    fn free_memory(&self) -> Option<usize> {
        crate::machine::free_memory().ok()
    }

    fn truncate(&mut self, slot: usize, keep: usize) -> usize {
        let can_keep = keep > 0
            && self.remove_from(self.id(slot), keep)
            && (self.memory == Memory::Whole || self.has_window(slot, keep));
        if !can_keep {
            self.remove_from(self.id(slot), 0);
            self.restored[slot] = 0;
        }
        let kept = if can_keep { keep } else { 0 };
        self.cells.truncate(slot, kept);
        kept
    }

    fn fork(&mut self, from: usize, to: usize, length: usize) {
        self.share(self.id(from), self.id(to), 0..length);
        self.cells.fork(from, to, length);
    }

    fn save(
        &mut self,
        slot: usize,
        positions: Range<usize>,
        has_room: impl FnOnce(usize) -> bool,
    ) -> Option<Saved> {
        self.context.model.can_copy_positions().then_some(())?;
        let (context, spare) = (self.context.raw.as_ptr(), self.spare_id());
        self.share(self.id(slot), spare, positions.clone());
        // SAFETY: the context has this sequence, and the buffer has the size that llama.cpp asked for.
        let copy = || unsafe {
            let size = sys::llama_state_seq_get_size(context, spare);
            let mut bytes = (size > 0 && has_room(size)).then(|| vec![0; size])?;
            let written = sys::llama_state_seq_get_data(context, bytes.as_mut_ptr(), size, spare);
            (written == size).then_some(bytes)
        };
        let (bytes, positions) = match &self.observer.kernels {
            Some(kernels) => kernels.save(copy),
            None => (copy(), Vec::new()),
        };
        self.remove_from(spare, 0);
        Some(Saved { bytes: bytes?, positions })
    }

    fn restore(&mut self, slot: usize, saved: &Saved, positions: Range<usize>) -> bool {
        let (context, spare, bytes) = (self.context.raw.as_ptr(), self.spare_id(), &saved.bytes);
        // SAFETY: this context wrote the bytes, and has this sequence.
        let copy = || unsafe {
            sys::llama_state_seq_set_data(context, bytes.as_ptr(), bytes.len(), spare)
                == bytes.len()
        };
        let is_read = match &self.observer.kernels {
            _ if positions.len() > self.free_cells() => false,
            Some(kernels) => kernels.restore(&saved.positions, copy),
            None => copy(),
        };
        if is_read {
            self.share(spare, self.id(slot), positions.clone());
            self.restored[slot] = positions.end;
            self.cells.restore(slot, positions.len());
        }
        self.remove_from(spare, 0);
        is_read
    }

    fn rest(&mut self) {
        self.context.rest();
    }

    fn leave_cores(&mut self, busy: usize) {
        self.context.leave_cores(busy);
    }
}
