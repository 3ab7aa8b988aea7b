//! llama.cpp behind a scheduler, with a sampling pipeline that takes any [`Stage`].
//!
//! The engine takes tokens. It knows nothing of chats, HTTP or WebAssembly, and a program can embed it alone:
//!
//! ```no_run
//! use logitbox_engine::{Engine, Event, ModelOptions, Request};
//!
//! let engine = Engine::load("model.gguf".as_ref(), &ModelOptions::default())?;
//! let prompt = engine.tokenizer().tokenize("Once upon a time")?;
//! let mut generation = engine.generate(Request::new(prompt, 7))?;
//! while let Event::Piece(piece) = generation.blocking_next() {
//!     print!("{}", piece.text);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod admission;
mod backend;
mod cache;
mod encoder;
mod engine;
mod error;
mod event;
pub mod limits;
mod llama;
mod machine;
mod needs;
mod queue;
mod reading;
mod rehearsal;
mod request;
mod sampling;
mod scheduler;
mod search;
mod sequence;
mod starts;
mod text;
mod transcript;

pub use admission::Load;
pub use engine::{Budget, Engine, Generation, ModelOptions, Passage, Siblings};
pub use error::{Argument, Error, LoadError, TextError};
pub use event::{Emitted, Event, FinishReason, Piece, Summary, Timings, TokenLogprobs, Usage};
pub use llama::{cpu_features, initialise};
pub use logitbox_kernels::instruction_set;
pub use machine::address_space_limit;
pub use needs::{Companion, Drafter, Needs, Shape, Sights, Steering};
pub use reading::{LayerStates, Pending, Positions, Query, Reading, ScoredToken};
pub use rehearsal::rehearse;
pub use request::{NamedStage, Request};
pub use sampling::distribution::Distribution;
pub use sampling::inspection::{Candidate, Inspection, Rewind, StageView, Step, inspect_logits};
pub use sampling::logits::{BadEdit, Logits};
pub use sampling::random::RandomStream;
pub use sampling::reshape::Temperature;
pub use sampling::settings::{NATIVE_STAGES, Sampling, is_reserved_name};
pub use sampling::stage::{Stage, StageError, StageKind, Start, Verdict, Work};
pub use search::{BranchId, BranchState, Choice, Explored, Move, NamedSearch, Reply, Search};
pub use sequence::Started;
pub use text::tokenizer::Tokenizer;
pub use text::vocabulary::{Token, Vocabulary};
