//! What the scheduler and the cache need of a model. Their tests put a fake one behind this.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use crate::{Steering, Token};

/// Stands among the layers for the model's output after its final norm.
pub(crate) const FINAL_LAYER: usize = usize::MAX;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct BatchEntry {
    pub slot: usize,
    pub position: usize,
    pub token: Token,
    pub wants_logits: bool,
}

/// What a pass does with the blocks' outputs. With `Memory::Recurrent`, any of it needs a batch of one slot.
#[derive(Debug, Clone, Default)]
pub(crate) struct PassTaps {
    /// Those to keep.
    pub layers: BTreeSet<usize>,
    /// Each for some of the batch's rows.
    pub steering: Vec<(Range<usize>, Arc<Steering>)>,
}

/// What a model keeps of the tokens that it has evaluated.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Memory {
    /// A key and a value for each, so a sequence can go on from any of its positions.
    Whole,
    /// Some layers keep only the newest, so it can seldom go back more than a few.
    SlidingWindow,
    /// Some layers keep one state, so it can't go back at all.
    Recurrent,
}

/// A copy of what the model keeps for some consecutive positions of a sequence.
pub(crate) struct Saved {
    pub bytes: Vec<u8>,
    /// In the order that `bytes` has them, if the backend needs to know.
    pub positions: Vec<u32>,
}

/// A model whose slots share one pool of cells. A cell holds one token, for one slot or several.
pub(crate) trait Backend {
    /// Runs one forward pass. Each slot's entries continue where it ends, and take a free cell each.
    fn evaluate(&mut self, batch: &[BatchEntry], taps: &PassTaps) -> Result<(), String>;

    /// A kept layer's output for an entry of the last batch that wanted logits, if the model shows it.
    fn state(&self, layer: usize, row: usize) -> Option<&[f32]>;

    /// The logits that the final norm and head make of each of these states of the last batch.
    fn through_head(&self, states: &[&[f32]]) -> Result<Vec<Vec<f32>>, String>;

    /// The logits after entry `row` of the last batch, which must have wanted them.
    fn logits(&self, row: usize) -> &[f32];

    fn memory(&self) -> Memory;

    /// Its cells, free or not.
    fn capacity(&self) -> usize;

    fn free_cells(&self) -> usize;

    /// The memory that its cells have taken so far. They don't give any back.
    fn bytes_taken(&self) -> usize;

    /// The memory that the machine has free, if that is known.
    fn free_memory(&self) -> Option<usize>;

    /// Drops all but the first `keep` tokens of a slot. Returns how many it kept, which is 0 if the
    /// model can't go back so far.
    fn truncate(&mut self, slot: usize, keep: usize) -> usize;

    /// Lets an empty slot share the first cells of another. Only for `Memory::Whole`.
    fn fork(&mut self, from: usize, to: usize, length: usize);

    /// Copies these positions out, if `has_room` for their bytes. With `Memory::Whole` they are
    /// `SEGMENT_TOKENS` at most, and otherwise they reach the slot's end.
    fn save(
        &mut self,
        slot: usize,
        positions: Range<usize>,
        has_room: impl FnOnce(usize) -> bool,
    ) -> Option<Saved>;

    /// Adds these positions of `saved` to a slot that ends where they begin, and returns whether it
    /// could. Only with `Memory::Whole` may they be less than all.
    fn restore(&mut self, slot: usize, saved: &Saved, positions: Range<usize>) -> bool;

    /// No pass is due for now.
    fn rest(&mut self) {}

    /// This many cores are busy with slow stages until further notice.
    fn leave_cores(&mut self, _busy: usize) {}
}
