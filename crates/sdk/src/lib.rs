//! Write a logitbox sampler plugin in Rust.
//!
//! A plugin is a struct that holds its params. Its doc comments become the manifest's description
//! and params schema, and the crate's name and version become the plugin's.
//!
//! ```
//! use logitbox_sdk::prelude::*;
//!
//! /// Never draws the same token twice in a row.
//! #[derive(Deserialize, JsonSchema)]
//! #[serde(deny_unknown_fields)]
//! struct NoStutter {}
//!
//! impl Plugin for NoStutter {
//!     fn step(&mut self, sequence: &Sequence, logits: &mut Logits) -> Result<()> {
//!         logits.ban(sequence.generated().last());
//!         Ok(())
//!     }
//! }
//!
//! export_plugin!(NoStutter);
//! ```

mod driver;
mod error;
#[cfg(target_family = "wasm")]
#[doc(hidden)]
pub mod export;
pub mod host;
mod logits;
pub mod model;
mod plugin;
mod sampling;
mod search;
mod sequence;
mod softmax;
#[cfg(not(target_family = "wasm"))]
pub mod testing;
mod vector;
pub mod vocab;

#[cfg(target_family = "wasm")]
use export::imports;
#[cfg(not(target_family = "wasm"))]
use testing::imports;

pub use error::{Error, Result};
pub use logits::{BANNED, Logits};
pub use plugin::{FinishReason, Plugin, Verdict};
pub use search::{Branch, BranchState, Choice, Search};
pub use sequence::{Forced, Sequence};
pub use softmax::Softmax;
pub use {schemars, serde_json};

/// An index into the model's vocabulary, and into the logit vector.
pub type Token = u32;

/// All that most plugins need.
pub mod prelude {
    pub use schemars::{self, JsonSchema};
    pub use serde::{Deserialize, Serialize};
    pub use serde_json::{Value, json};

    pub use crate::model::{Companion, LayerLogits, LayerState};
    pub use crate::{
        BANNED, Branch, BranchState, Choice, Error, FinishReason, Forced, Logits, Plugin, Result,
        Search, Sequence, Softmax, Token, Verdict, export_plugin, export_search, host, model,
        vocab,
    };
}

/// Makes a type the plugin of this crate. Natively it exports nothing, so that tests link.
#[macro_export]
macro_rules! export_plugin {
    ($plugin:ty) => {
        #[cfg(target_family = "wasm")]
        const _: () = {
            struct Export;
            impl $crate::export::Exported for Export {
                type Plugin = $plugin;
                const NAME: &str = env!("CARGO_PKG_NAME");
                const VERSION: &str = env!("CARGO_PKG_VERSION");
            }
            type Guest = $crate::export::Guest<Export>;
    $crate::export::bindings::export!(Guest with_types_in $crate::export::bindings);
        };
        #[cfg(not(target_family = "wasm"))]
        const _: fn(
            &$crate::serde_json::Value,
        ) -> $crate::Result<$crate::testing::Harness<$plugin>> =
            |params| $crate::testing::Harness::start(params, &[]);
    };
}

/// Like `export_plugin!`, for a type that is a [`Search`] too.
#[macro_export]
macro_rules! export_search {
    ($plugin:ty) => {
        $crate::export_plugin!($plugin);
        #[cfg(target_family = "wasm")]
        const _: () = {
            type Guest = $crate::export::SearchGuest<$plugin>;
    $crate::export::searching::export_searching!(Guest with_types_in $crate::export::searching);
        };
        #[cfg(not(target_family = "wasm"))]
        const _: fn(&$crate::serde_json::Value) -> $crate::Result<Vec<$crate::Token>> =
            |params| $crate::testing::search::<$plugin>(params, &[], 0);
    };
}
