//! The server's limits on requests and clients: those that an operator sets, then the fixed ones.
//! The engine and the sandbox each have a module like this one.

use std::num::NonZeroU32;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::error::{ApiError, Code};

/// The config's `[limits]`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub body_kb: NonZeroU32,
    /// List entries and fields in a body, all together. Each takes far more memory than its text.
    pub items: NonZeroU32,
    /// Sequences that may wait for a model that has no `queue` of its own.
    pub queue: usize,
    pub connections: NonZeroU32,
    /// For a request's head, for its body, and between the requests of a connection.
    pub read_s: Seconds,
    /// For a client to take more of its reply.
    pub write_s: Seconds,
    /// For a whole request, the queue included.
    pub request_s: Seconds,
    /// For running requests to end after SIGTERM.
    pub drain_s: Seconds,
    pub plugin_memory_mb: NonZeroU32,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Seconds(pub NonZeroU32);

impl Seconds {
    pub fn duration(self) -> Duration {
        Duration::from_secs(self.0.get().into())
    }
}

impl Default for Limits {
    fn default() -> Self {
        let positive = |value| NonZeroU32::new(value).unwrap_or(NonZeroU32::MIN);
        Self {
            body_kb: positive(2048),
            items: positive(300_000),
            queue: 64,
            connections: positive(512),
            read_s: Seconds(positive(30)),
            write_s: Seconds(positive(60)),
            request_s: Seconds(positive(1800)),
            drain_s: Seconds(positive(60)),
            plugin_memory_mb: positive(4096),
        }
    }
}

/// A request's line and headers.
pub const MAX_HEAD_BYTES: usize = 64 << 10;

/// For a client to finish sending a body that has been refused.
pub const DISCARD_TIME: Duration = Duration::from_secs(5);

/// Of lists and objects in a body. The JSON parser sets it.
pub const MAX_NESTING: usize = 127;

/// Parsing and tokenizing a body this large takes many times its size, so only a few do at a time.
pub const LARGE_BODY_BYTES: usize = 64 << 10;
pub const LARGE_BODIES_AT_ONCE: usize = 4;

/// Each sample has plugin instances of its own.
pub const MAX_SAMPLES: usize = 64;

/// Each takes a place in the queue.
pub const MAX_CONTINUATIONS: usize = 64;

/// Prompts or texts to embed in one request, as at OpenAI.
pub const MAX_BATCH: usize = 2048;

/// Tools in one request.
pub const MAX_TOOLS: usize = 1024;

/// On the size of a reply. It is checked before the work, where that can be.
pub struct ReplyLimit {
    pub most: usize,
    unit: &'static str,
}

/// About 50 MB of JSON, and room for the whole of the largest vocabularies.
pub const SHOWN_TOKENS: ReplyLimit = ReplyLimit { most: 500_000, unit: "tokens" };

/// About the most steps that a stream has in memory: those that plugins hold, and those that a slow
/// client hasn't read.
pub const STREAMED_STEPS: usize = 1024;

pub const JSON_NUMBERS: ReplyLimit = ReplyLimit { most: 4 << 20, unit: "numbers in JSON" };

pub const BINARY_NUMBERS: ReplyLimit = ReplyLimit { most: 16 << 20, unit: "numbers" };

pub const EVENT_BYTES: ReplyLimit = ReplyLimit { most: 32 << 20, unit: "bytes of plugins' events" };

impl ReplyLimit {
    /// Refuses a reply that could hold the product of `factors`. `remedy` says how to shrink it.
    pub fn check(&self, factors: &[usize], remedy: &str) -> Result<(), ApiError> {
        let count = factors.iter().fold(1, |count: usize, &factor| count.saturating_mul(factor));
        let Self { most, unit } = self;
        if count <= *most {
            return Ok(());
        }
        let message = format!("the reply could hold {count} {unit}, over the limit of {most}");
        Err(ApiError::new(Code::TooLarge, format!("{message}; {remedy}")))
    }
}
