//! All that a plugin can spend.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

/// The size of a plugin's file. A Python plugin carries its interpreter, and takes about 20 MB.
pub const MAX_PLUGIN_BYTES: usize = 128 << 20;

/// The native stack of a call. The engine has one setting for all plugins.
pub(crate) const STACK_BYTES: usize = 1 << 20;

/// A component is several core instances; toolchains for dynamic languages make a few dozen.
pub(crate) const MAX_INSTANCES: usize = 128;
pub(crate) const MAX_TABLES: usize = 32;
pub(crate) const MAX_MEMORIES: usize = 4;
pub(crate) const MAX_HANDLES: usize = 10_000;

/// A manifest's name, version, description and schema together.
pub(crate) const MAX_MANIFEST_BYTES: usize = 64 << 10;

/// The values in a params schema with its references expanded, which bounds the work of checking params.
pub(crate) const MAX_SCHEMA_VALUES: usize = 10_000;

/// A search's calls from one pass to the next. Each can cost the engine more than the plugin.
pub(crate) const MAX_MOVES_PER_PASS: usize = 8192;

/// What a message costs beyond its text, so that a flood of empty ones ends too.
pub(crate) const MESSAGE_OVERHEAD: usize = 64;

/// The most that one call may return or pass to the host: a `set` of every token, and some text.
pub(crate) fn transfer_bytes(vocabulary_size: usize) -> usize {
    (1 << 20) + 8 * vocabulary_size
}

/// The limits that an operator can set, for each instance of a plugin. Times are the processor's.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    /// All linear memory, the snapshot included.
    pub memory_mb: NonZeroU32,
    /// All table elements.
    pub table_elements: u32,
    /// Time in `prepare`, which may index a large vocabulary.
    pub prepare_ms: NonZeroU32,
    /// Time in `describe`, in `start`, and in making an instance.
    pub start_ms: NonZeroU32,
    /// Time in each other call.
    pub step_ms: NonZeroU32,
    /// JSON emitted in all.
    pub emit_kb: u32,
    /// Text logged in all.
    pub log_kb: u32,
    /// Text in one call of `tokenize`, which can't be interrupted.
    pub tokenize_kb: u32,
    /// Tokens held back from the client at once.
    pub held_tokens: u32,
    /// Tokens taken back in all. Each costs a forward pass.
    pub rewound_tokens: u32,
    /// Other contexts that follow the generation.
    pub companions: u32,
    /// A search's branches at once.
    pub branches: NonZeroU32,
    /// Its calls of `advance`.
    pub search_passes: u32,
    /// The branches in all of those calls, and its forks.
    pub search_tokens: u32,
}

impl Default for Limits {
    fn default() -> Self {
        let positive = |value| NonZeroU32::new(value).unwrap_or(NonZeroU32::MIN);
        Self {
            memory_mb: positive(256),
            table_elements: 100_000,
            prepare_ms: positive(30_000),
            start_ms: positive(2000),
            step_ms: positive(500),
            emit_kb: 1024,
            log_kb: 64,
            tokenize_kb: 16,
            held_tokens: 256,
            rewound_tokens: 1024,
            companions: 4,
            branches: positive(128),
            search_passes: 32_768,
            search_tokens: 262_144,
        }
    }
}
