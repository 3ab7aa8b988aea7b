use wasmtime::{Store, Trap};

use crate::bindings::{self, PluginPre, sampler};
use crate::clock::Ticking;
use crate::error::abridge;
use crate::host::{Call, Host};
use crate::limits::{MAX_HANDLES, transfer_bytes};
use crate::runtime::Runtime;

/// A running plugin, with all its limits in force.
pub(crate) struct Instance {
    pub store: Store<Host>,
    pub raw: wasmtime::component::Instance,
    exports: bindings::Plugin,
    _ticking: Ticking,
}

impl Instance {
    pub async fn new(
        runtime: &Runtime,
        linked: &PluginPre<Host>,
        host: Host,
    ) -> Result<Self, String> {
        let vocabulary_size = host.tokenizer.as_ref().map(|t| t.vocabulary().size());
        let mut store = Store::new(&runtime.engine, host);
        store.limiter(|host| host);
        store.set_hostcall_fuel(transfer_bytes(vocabulary_size.unwrap_or(0)));
        store.set_max_component_handles(MAX_HANDLES);
        store.epoch_deadline_callback(|store| store.data().on_tick());
        store.set_epoch_deadline(1);
        let ticking = runtime.clock.keep_ticking();

        let explain = |error| explain(Call::Instantiate, error);
        let raw = linked.instance_pre().instantiate_async(&mut store).await;
        let raw = raw.map_err(explain)?;
        Ok(Self {
            exports: bindings::Plugin::new(&mut store, &raw).map_err(explain)?,
            store,
            raw,
            _ticking: ticking,
        })
    }

    /// Starts the clock for `call`, and returns what it takes to make it.
    pub fn enter(&mut self, call: Call) -> (&sampler::Guest, &mut Store<Host>) {
        self.store.data_mut().begin(call);
        self.store.set_epoch_deadline(1);
        (self.exports.logitbox_plugin_sampler(), &mut self.store)
    }
}

/// One line for a trap, a limit or a value that can't be read.
pub(crate) fn explain(call: Call, error: wasmtime::Error) -> String {
    let cause = match error.downcast_ref::<Trap>() {
        Some(Trap::UnreachableCodeReached) => "it panicked or aborted".into(),
        Some(Trap::StackOverflow) => "it ran out of stack".into(),
        _ => error.root_cause().to_string(),
    };
    tracing::debug!("{:?}", format!("{error:?}"));
    format!("in {}, {}", call.name(), abridge(cause))
}

/// Joins a call's two ways to fail: a trap, and an error that the plugin returned.
pub(crate) fn flatten<T>(
    call: Call,
    result: wasmtime::Result<Result<T, String>>,
) -> Result<T, String> {
    let returned = result.map_err(|error| explain(call, error))?;
    returned.map_err(|message| format!("in {}, {}", call.name(), abridge(message)))
}
