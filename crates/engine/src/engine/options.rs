use std::num::NonZeroUsize;

const DEFAULT_WINDOW: usize = 4096;

#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct ModelOptions {
    /// Tokens per sequence. `None` is `usual_context`, or what the model was trained on if that is less.
    pub context: Option<NonZeroUsize>,
    pub usual_context: usize,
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
            usual_context: DEFAULT_WINDOW,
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
    /// Tokens per sequence, for a model that was `trained` on this many.
    pub fn window(&self, trained: usize) -> usize {
        self.context.map_or(self.usual_context.min(trained), NonZeroUsize::get)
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
