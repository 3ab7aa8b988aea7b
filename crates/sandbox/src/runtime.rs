use std::path::PathBuf;
use std::sync::Arc;

use wasmtime::component::{Component, HasSelf, Linker};
use wasmtime::{Config, Engine};

use crate::bindings::{self, ModelPluginPre};
use crate::budget::Budget;
use crate::cache::Cache;
use crate::clock::Clock;
use crate::host::Host;
use crate::limits::STACK_BYTES;
use crate::{Limits, LoadError, Plugin};

/// Stack for the host functions that a plugin calls when its own stack is full. The tokenizer counts
/// on half of it.
const HOST_STACK_BYTES: usize = 1 << 20;

/// A panic's own machinery takes a dozen.
const BACKTRACE_FRAMES: usize = 40;

/// What all plugins share: the compiler, its disk cache, the clock and a bound on memory.
pub struct Sandbox {
    runtime: Arc<Runtime>,
}

pub(crate) struct Runtime {
    pub engine: Engine,
    pub cache: Cache,
    pub clock: Clock,
    pub budget: Arc<Budget>,
    linker: Linker<Host>,
}

impl Sandbox {
    /// Compiled code is kept in `cache_folder` and run from there, so only this user may write to it.
    pub fn new(cache_folder: PathBuf) -> Result<Self, LoadError> {
        let runtime = Runtime::new(cache_folder);
        let runtime = runtime.map_err(|error| LoadError::Runtime(format!("{error:#}")))?;
        Ok(Self { runtime: Arc::new(runtime) })
    }

    /// Bounds the linear memory of all running plugins together, and of each account to half of that.
    pub fn limit_memory(&self, bytes: usize) {
        self.runtime.budget.limit(bytes);
    }

    /// What running plugins have taken of that bound.
    pub fn memory_taken(&self) -> usize {
        self.runtime.budget.taken()
    }

    /// Loads a component or a core module. `pin` is the SHA-256, in hex, that it must have.
    pub fn load(
        &self,
        wasm: &[u8],
        pin: Option<&str>,
        limits: Limits,
    ) -> Result<Plugin, LoadError> {
        Plugin::load(&self.runtime, wasm.to_vec().into(), None, pin, limits)
    }

    /// Like `load`, for a plugin whose manifest is known already, as JSON with the interface's
    /// fields. Nothing is compiled until it is prepared.
    pub fn load_described(
        &self,
        wasm: &'static [u8],
        manifest: &str,
        pin: Option<&str>,
        limits: Limits,
    ) -> Result<Plugin, LoadError> {
        Plugin::load(&self.runtime, wasm.into(), Some(manifest), pin, limits)
    }
}

pub(crate) fn engine_config() -> Config {
    let mut config = Config::new();
    config
        .epoch_interruption(true)
        .max_wasm_stack(STACK_BYTES)
        .async_stack_size(STACK_BYTES + HOST_STACK_BYTES)
        // One result on every processor. Only a NaN's bits may differ: fixing those too would
        // add a check to every float operation.
        .relaxed_simd_deterministic(true)
        .wasm_backtrace_max_frames(BACKTRACE_FRAMES.try_into().ok())
        // A backtrace needs only the functions' names, and each load reads the whole artefact.
        .generate_address_map(false)
        .wasm_memory64(false)
        // Else a sparse snapshot is copied into each instance, and not mapped.
        .memory_guaranteed_dense_image_size(1 << 30);
    if logitbox_engine::address_space_limit().is_some() {
        // Each instance would reserve over 4 GB of addresses, which spares it the checks of bounds.
        config
            .memory_reservation(0)
            .memory_reservation_for_growth(16 << 20)
            .memory_guard_size(1 << 16);
    }
    config
}

impl Runtime {
    fn new(cache_folder: PathBuf) -> wasmtime::Result<Self> {
        let engine = Engine::new(&engine_config())?;
        let mut linker = Linker::new(&engine);
        bindings::ModelPlugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |host| host)?;
        bindings::branches::add_to_linker::<_, HasSelf<_>>(&mut linker, |host| host)?;
        Ok(Self {
            cache: Cache::new(cache_folder, &engine),
            clock: Clock::start(engine.clone())?,
            budget: Arc::default(),
            engine,
            linker,
        })
    }

    /// Checks the types of the component's imports and exports.
    pub fn link(&self, component: &Component) -> Result<ModelPluginPre<Host>, LoadError> {
        let linked = self.linker.instantiate_pre(component).and_then(ModelPluginPre::new);
        linked.map_err(|error| LoadError::NotAPlugin(format!("{error:#}")))
    }
}
