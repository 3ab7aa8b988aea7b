//! The fixed limits of a request and of a batch.

use std::time::Duration;

/// Stages that a request may add to the native ones. Each plugin is an instance with its own memory.
pub const MAX_STAGES: usize = 16;

/// How far past the window a prompt is counted. Tokenizing all of a large body can take seconds.
pub const MAX_COUNTED_EXCESS: usize = 16_384;

/// Stop strings in a request. Each is matched after every token.
pub const MAX_STOP_STRINGS: usize = 256;

/// Bytes in one stop string.
pub const MAX_STOP_BYTES: usize = 1024;

/// Alternatives reported beside each token's logprob.
pub const MAX_LOGPROBS: usize = 100;

/// Candidates in all of a generation's steps that were taken back, if it shows those.
pub(crate) const MAX_REWOUND_CANDIDATES: usize = 500_000;

/// Tokens that a replay may draw in vain, as it looks for the way that a run took to its forced tokens.
pub(crate) const MAX_ABANDONED_TOKENS: usize = 512;

/// Sequences that one model evaluates at once, well within what llama.cpp takes.
pub const MAX_PARALLEL: usize = 64;

/// Tokens in one guess. A longer one is cut.
pub const MAX_DRAFT: usize = 16;

/// Slots of the cache beyond `parallel`, for the further strands of searches and companions.
pub(crate) const SPARE_SLOTS: usize = 64;

/// Such strands in a pass that other requests also wait for.
pub(crate) const SHARED_STRANDS: usize = 16;

/// How long a sequence that waits for another model keeps its slot from one that could run, and
/// how long it waits for a draft.
pub(crate) const PEER_PATIENCE: Duration = Duration::from_secs(1);

/// Tokens by which the vocabularies of a model and its companion may differ at their ends.
pub(crate) const VOCABULARY_PADDING: usize = 1024;

/// Guessed tokens in one forward pass.
pub(crate) const BATCH_DRAFT_TOKENS: usize = 2 * MAX_DRAFT;

/// Logit vectors in one forward pass beyond one per slot, which bounds the memory that scoring takes.
pub(crate) const BATCH_EXTRA_OUTPUTS: usize = 128;

/// Tokens in one forward pass.
pub(crate) const BATCH_TOKENS: usize = 512;

/// Tokens in a pass of an encoder that has several texts. More are no faster.
pub(crate) const ENCODER_PASS_TOKENS: usize = 512;

/// Texts in such a pass.
pub(crate) const ENCODER_PASS_TEXTS: usize = 64;

/// Prompt tokens in a pass that streaming sequences also wait for.
pub(crate) const SHARED_PROMPT_TOKENS: usize = 64;

/// Prompt tokens for each thread in any other pass. Whoever arrives or leaves waits for that pass.
pub(crate) const PROMPT_TOKENS_PER_THREAD: usize = 32;

/// Passes for which a sequence keeps its slot while another owner has fewer.
pub(crate) const SLICE_PASSES: usize = 64;

/// Cells that each running sequence must have left to grow into for another to join them.
pub(crate) const HEADROOM_TOKENS: usize = 32;

/// Tokens in one segment of the store. Restoring part of one takes cells for all of it.
pub(crate) const SEGMENT_TOKENS: usize = 256;

/// Tokens between two checkpoints, and so about the most that a rewind evaluates again.
pub(crate) const CHECKPOINT_SPACING: usize = 256;

/// Checkpoints that build on each other.
pub(crate) const LONGEST_CHAIN: usize = 16;

/// How often a busy cache looks whether the machine still has the memory for its budget.
pub(crate) const MEMORY_CHECK_PERIOD: Duration = Duration::from_secs(1);

/// Tokens at the end of a chat's prompt that open the reply.
pub(crate) const PROMPT_ENDING: usize = 8;

/// Evaluating fewer tokens than this costs less than one more pass does.
pub(crate) const WORTH_A_PASS: usize = 16;

/// Events that wait for a slow reader before its sequence pauses.
pub(crate) const EVENT_BACKLOG: usize = 64;

/// The same where they have steps, which are large. One event can bring all that a stage held.
pub(crate) const STEPS_BACKLOG: usize = 4;

/// A client that asks token by token comes back at once, and shouldn't find the model at rest.
pub(crate) const REST_AFTER: Duration = Duration::from_millis(20);
