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
mod forking;
mod format;
mod freeing;
mod host;
mod instance;
mod integers;
mod limits;
mod manifest;
mod plugin;
mod powers;
mod preparations;
mod runtime;
mod search;
mod slicing;
mod snapshot;
mod spellings;
mod stage;
mod stopwatch;
mod trial;

pub use budget::Account;
pub use contract::{Breach, Contract, RealModel, Rule, Tried};
pub use costs::Costs;
pub use error::{LoadError, ParamsError};
pub use limits::{Limits, MAX_PLUGIN_BYTES};
pub use manifest::Manifest;
pub use plugin::{Plugin, PreparedPlugin};
pub use powers::Power;
pub use preparations::Preparations;
pub use runtime::Sandbox;
pub use stage::StageTerms;
pub use trial::Trial;

mod bindings {
    wasmtime::component::bindgen!({
        path: "../../wit",
        world: "model-plugin",
        imports: { default: trappable },
        exports: { default: async },
    });

    pub(crate) use exports::logitbox::plugin::sampler;
    pub(crate) use logitbox::plugin::{companions, host, layers, prompt, request, steering};
    pub(crate) use searching::Searching;
    pub(crate) use searching::logitbox::plugin::branches;

    mod searching {
        wasmtime::component::bindgen!({
            path: "../../wit",
            world: "searching",
            imports: { default: async | trappable },
            exports: { default: async },
            with: { "logitbox:plugin/host": super::logitbox::plugin::host },
        });
    }
}
