//! How the memory for a model's cache is chosen, and the window with it.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::ModelOptions;
use crate::limits::{BATCH_TOKENS, SEGMENT_TOKENS};

/// The most that idle conversations get by default, beyond what running ones can take.
const USUAL_STORE_BYTES: usize = 4 << 30;

/// A default window is a multiple of this, unless it is the model's trained length.
const WINDOW_STEP: usize = 256;

/// What the running sequences of this process's models can come to take. Until then it looks free.
/// Idle conversations don't count, since they give way.
static PROMISED: AtomicUsize = AtomicUsize::new(0);

/// The bytes that a model's cache takes.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Footprint {
    pub per_token: usize,
    /// In the layers with a sliding window, which keep no more than that of each slot.
    pub per_sliding_token: usize,
    pub sliding_window: usize,
    /// For recurrent states.
    pub per_slot: usize,
}

#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Budget {
    /// Tokens per sequence, prompt and output together.
    pub window: usize,
    /// Why the window is that long.
    pub reason: &'static str,
    /// Tokens that the running sequences can hold together.
    pub running_tokens: usize,
    /// For those and the idle conversations.
    pub bytes: usize,
}

/// Keeps later models from counting on some memory.
pub(super) struct Promise(usize);

impl Footprint {
    pub fn bytes(self, tokens: usize, slots: usize) -> usize {
        // One more slot's worth passes through as a conversation is restored.
        let sliding = tokens.min((slots + 1) * self.sliding_window + BATCH_TOKENS);
        tokens * self.per_token + sliding * self.per_sliding_token + (slots + 1) * self.per_slot
    }
}

impl Budget {
    /// For a model that has no cache.
    pub(super) fn without_cache(options: &ModelOptions, trained: usize) -> Self {
        let window = options.window(trained);
        let reason = match options.context.or(options.longest_context) {
            Some(chosen) if chosen.get() == window => "the setting `context`",
            _ if window == trained => "the model's trained length",
            _ => "the longest by default; `context` can raise it",
        };
        Self { window, reason, running_tokens: window, bytes: 0 }
    }

    /// `free` is the machine's memory now, with the weights loaded.
    pub(super) fn choose(
        options: &ModelOptions,
        trained: usize,
        footprint: Footprint,
        free: usize,
    ) -> Result<Self, String> {
        let unpromised = free.saturating_sub(PROMISED.load(Ordering::Relaxed));
        Self::within(options, trained, footprint, free, unpromised / 2)
    }

    fn within(
        options: &ModelOptions,
        trained: usize,
        footprint: Footprint,
        free: usize,
        usual_bytes: usize,
    ) -> Result<Self, String> {
        let megabytes = |bytes: usize| bytes.div_ceil(1 << 20);
        let set = options.cache_mb.map(|size| size.get().saturating_mul(1 << 20));
        if let Some(bytes) = set.filter(|&bytes| bytes > free) {
            let (set, free) = (megabytes(bytes), free >> 20);
            return Err(format!("cache_mb is {set}, but only {free} MB of memory are free"));
        }
        let needs = |tokens| footprint.bytes(tokens + SEGMENT_TOKENS, options.parallel);
        let limit = set.unwrap_or(usual_bytes);
        let Self { mut window, mut reason, .. } = Self::without_cache(options, trained);
        // A quarter is left to idle conversations, so that running ones can't push them all out.
        let (fits, most) =
            (|tokens: &usize| needs(*tokens) <= limit / 4 * 3, window * options.parallel);
        let fitting = if fits(&most) { most } else { (1..most).take_while(fits).count() };
        if fitting < window && options.context.or(options.longest_context).is_none() {
            window = (fitting / WINDOW_STEP * WINDOW_STEP).max(WINDOW_STEP.min(window));
            reason =
                if set.is_some() { "what `cache_mb` holds" } else { "what the free memory holds" };
        }
        if needs(window) > set.unwrap_or(free) {
            let lack = match set {
                Some(bytes) => format!("cache_mb is {}; raise it", megabytes(bytes)),
                None => format!("{} MB are free; free some", free >> 20),
            };
            return Err(format!(
                "a window of {window} tokens needs {} MB of memory, and {lack}, or lower `context`",
                megabytes(needs(window))
            ));
        }
        let running_tokens = fitting.clamp(window, window * options.parallel);
        let running_bytes = needs(running_tokens);
        let bytes = set.unwrap_or(limit.clamp(running_bytes, running_bytes + USUAL_STORE_BYTES));
        Ok(Self { window, reason, running_tokens, bytes })
    }
}

impl Promise {
    pub(super) fn new(bytes: usize) -> Self {
        PROMISED.fetch_add(bytes, Ordering::Relaxed);
        Self(bytes)
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        PROMISED.fetch_sub(self.0, Ordering::Relaxed);
    }
}

#[test]
fn the_window_is_the_longest_that_the_model_the_settings_and_the_memory_allow() {
    // A token takes 1 MB, so that the sizes can be read as tokens too.
    let choose = |context: usize, cache_mb: usize, trained, free_mb: usize| {
        let (context, cache_mb) = (context.try_into().ok(), cache_mb.try_into().ok());
        let options = ModelOptions { context, cache_mb, ..ModelOptions::default() };
        let footprint = Footprint { per_token: 1 << 20, ..Footprint::default() };
        let budget = Budget::within(&options, trained, footprint, free_mb << 20, free_mb << 19);
        budget.map(|budget| (budget.window, budget.running_tokens, budget.bytes >> 20))
    };
    assert_eq!(choose(0, 0, 8192, 1 << 20), Ok((8192, 32768, 32768 + 256 + 4096)));
    assert_eq!(choose(0, 0, 131_072, 1 << 20).unwrap().0, 32768);
    assert_eq!(choose(0, 0, 8192, 8000), Ok((2560, 3000 - 256, 4000)));
    assert_eq!(choose(0, 2000, 8192, 8000), Ok((1024, 1500 - 256, 2000)));
    assert_eq!(choose(6000, 0, 8192, 8000), Ok((6000, 6000, 6256)));
    for (refused, words) in [
        (choose(8000, 0, 8192, 8000), "8256 MB of memory, and 8000 MB are free"),
        (choose(0, 0, 8192, 300), "lower `context`"),
        (choose(4000, 2000, 8192, 8000), "cache_mb is 2000"),
        (choose(0, 9000, 8192, 8000), "only 8000 MB"),
    ] {
        assert!(refused.as_ref().is_err_and(|error| error.contains(words)), "{refused:?}");
    }
}
