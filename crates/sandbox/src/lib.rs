//! Runs WebAssembly plugins as stages of the engine's pipeline.
//!
//! [`Sandbox::load`] checks and compiles a file. [`Plugin::prepare`] runs its `prepare` for one model
//! and snapshots the memory. [`PreparedPlugin::stage`] gives a stage for one sequence, which runs in
//! a fresh copy-on-write instance of that snapshot.

mod budget;
mod cache;
mod clock;
mod compiler;
mod contract;
mod costs;
mod error;
mod fixed_params;
mod format;
mod freeing;
mod host;
mod instance;
mod integers;
mod limits;
mod manifest;
mod plugin;
mod preparations;
mod runtime;
mod slicing;
mod snapshot;
mod spellings;
mod stage;
mod stopwatch;
mod trial;

pub use budget::Account;
pub use contract::{Breach, Rule, check_contract};
pub use costs::Costs;
pub use error::{LoadError, ParamsError};
pub use limits::{Limits, MAX_PLUGIN_BYTES};
pub use manifest::Manifest;
pub use plugin::{Plugin, PreparedPlugin};
pub use preparations::Preparations;
pub use runtime::Sandbox;
pub use stage::StageTerms;
pub use trial::Trial;

mod bindings {
    wasmtime::component::bindgen!({
        path: "../../wit",
        world: "plugin",
        imports: { default: trappable },
        exports: { default: async },
    });

    pub(crate) use exports::logitbox::plugin::sampler;
    pub(crate) use logitbox::plugin::host;
}
