use std::num::NonZeroUsize;

use crate::limits::{BATCH_TOKENS, PROMPT_TOKENS_PER_THREAD, SHARED_PROMPT_TOKENS};

const LONGEST_DEFAULT_WINDOW: usize = 32_768;

#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct ModelOptions {
    /// Tokens per sequence. `None` is what the model was trained on, up to `longest_context`.
    pub context: Option<NonZeroUsize>,
    /// `None` is 32,768, or what the cache can hold if that is less.
    pub longest_context: Option<NonZeroUsize>,
    /// For running sequences and idle conversations together. `None` is up to half of the free memory.
    pub cache_mb: Option<NonZeroUsize>,
    /// Map the file, and don't read it into memory. Writing over it can then end the process.
    pub mmap: bool,
    /// Sequences at once.
    pub parallel: usize,
    /// Sequences that may wait for a slot.
    pub queue: usize,
    /// `None` is one per physical core, within the process's affinity and its container's quota,
    /// or fewer while other processes leave fewer cores free.
    pub threads: Option<NonZeroUsize>,
    /// Layers to put on the GPU. `None` is all of them, if the build has a GPU back end.
    pub gpu_layers: Option<u32>,
    /// Make a position's logits depend on the tokens before it, and not on the batch or the cache.
    pub exact: bool,
    /// Use this crate's kernels for matrix products and attention, where they fit. Exact mode needs them.
    pub own_kernels: bool,
}

impl Default for ModelOptions {
    fn default() -> Self {
        Self {
            context: None,
            longest_context: None,
            cache_mb: None,
            mmap: false,
            parallel: 4,
            queue: 64,
            threads: None,
            gpu_layers: None,
            exact: true,
            own_kernels: true,
        }
    }
}

impl ModelOptions {
    /// Tokens per sequence, for a model that was `trained` on this many, if memory isn't short.
    pub fn window(&self, trained: usize) -> usize {
        let longest = self.longest_context.map_or(LONGEST_DEFAULT_WINDOW, NonZeroUsize::get);
        self.context.map_or(longest.min(trained), NonZeroUsize::get)
    }

    /// Prompt tokens in a pass. It doesn't follow the load, so that a lone prompt is always cut alike.
    pub(crate) fn prompt_tokens(&self, uses_gpu: bool) -> usize {
        let for_threads = self.thread_count() * PROMPT_TOKENS_PER_THREAD;
        if uses_gpu { BATCH_TOKENS } else { for_threads.clamp(SHARED_PROMPT_TOKENS, BATCH_TOKENS) }
    }

    /// The threads of a pass that has the cores to itself.
    pub fn thread_count(&self) -> usize {
        // Two threads on one core only wait for each other.
        let default = || num_cpus::get_physical().min(usable_cores());
        self.threads.map_or_else(default, NonZeroUsize::get)
    }
}

/// This respects the affinity mask and a container's quota.
pub(crate) fn usable_cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZeroUsize::get)
}
