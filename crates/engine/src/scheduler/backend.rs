use crate::Token;

/// Stands among the layers for the model's output after its final norm.
pub(crate) const FINAL_LAYER: usize = usize::MAX;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct BatchEntry {
    pub slot: usize,
    pub position: usize,
    pub token: Token,
    pub wants_logits: bool,
}

/// A model with one KV cache per slot. The scheduler's tests put a fake one behind this.
pub(crate) trait Backend {
    /// Runs one forward pass. Each slot's entries continue where its cache ends.
    /// It keeps the outputs of `layers`, which is possible only for a batch of one slot.
    fn evaluate(&mut self, batch: &[BatchEntry], layers: &[usize]) -> Result<(), String>;

    /// A layer's output in the last batch, token after token. It covers at least those that wanted
    /// logits, or is empty if the model doesn't show it.
    fn states(&self, layer: usize) -> &[f32];

    /// The logits after entry `row` of the last batch, which must have wanted them.
    fn logits(&self, row: usize) -> &[f32];

    /// Drops all but the first `keep` tokens of a slot, and returns how many it could keep:
    /// a recurrent or sliding-window model may have to start over.
    fn truncate(&mut self, slot: usize, keep: usize) -> usize;

    /// False if `truncate` always starts over, which rules out all that evaluates a token on trial.
    fn can_truncate(&self) -> bool;

    /// Replaces one slot's cache with a copy of another's.
    fn copy(&mut self, from: usize, to: usize);

    /// Tokens that a slot can hold.
    fn window(&self) -> usize;

    /// No pass is due for now.
    fn rest(&mut self) {}

    /// This many cores are busy with slow stages until further notice.
    fn leave_cores(&mut self, _busy: usize) {}
}
