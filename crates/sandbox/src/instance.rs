use wasmtime::{Store, Trap, WasmBacktrace};

use crate::bindings::{self, ModelPluginPre, sampler};
use crate::error::abridge;
use crate::host::{Export, Host};
use crate::limits::{MAX_HANDLES, transfer_bytes};
use crate::runtime::Runtime;

/// A running plugin, with all its limits in force.
pub(crate) struct Instance {
    pub store: Store<Host>,
    pub raw: wasmtime::component::Instance,
    exports: bindings::ModelPlugin,
}

impl Instance {
    pub async fn new(
        runtime: &Runtime,
        linked: &ModelPluginPre<Host>,
        host: Host,
    ) -> Result<Self, String> {
        let vocabulary_size = host.tokenizer.as_ref().map(|t| t.vocabulary().size());
        let mut store = Store::new(&runtime.engine, host);
        store.limiter(|host| host);
        store.set_hostcall_fuel(transfer_bytes(vocabulary_size.unwrap_or(0)));
        store.set_max_component_handles(MAX_HANDLES);
        store.epoch_deadline_callback(|store| store.data().on_tick());
        store.set_epoch_deadline(1);

        let raw = linked.instance_pre().instantiate_async(&mut store).await;
        let raw = explained(raw, &store)?;
        let exports = explained(bindings::ModelPlugin::new(&mut store, &raw), &store)?;
        Ok(Self { exports, store, raw })
    }

    /// Starts the clock for `call`, and returns what it takes to make it.
    pub fn enter(&mut self, call: Export) -> (&sampler::Guest, &mut Store<Host>) {
        self.store.data_mut().begin(call);
        self.store.set_epoch_deadline(1);
        (self.exports.logitbox_plugin_sampler(), &mut self.store)
    }
}

/// Turns the last call's trap, limit or unreadable value into one line, and logs where it happened.
pub(crate) fn explained<T>(result: wasmtime::Result<T>, store: &Store<Host>) -> Result<T, String> {
    let host = store.data();
    let in_time = host.on_return();
    result.and_then(|value| in_time.map(|()| value)).map_err(|error| {
        let root = error.root_cause().to_string();
        let cause = match (&host.panic, error.downcast_ref::<Trap>()) {
            (Some(message), _) => format!("it {}", message.replace('\n', " ")),
            (_, Some(Trap::UnreachableCodeReached)) => "it panicked or aborted".into(),
            (_, Some(Trap::StackOverflow)) => "it ran out of stack".into(),
            // wasmtime has no public type for this one.
            _ if root.starts_with("too much data") => {
                format!("it passed too much data at once: the limit is {} bytes", store.hostcall_fuel())
            }
            _ if root == std::io::Error::from(rustix::io::Errno::NOMEM).to_string() => {
                "the server has too little memory for it. Raise its `ulimit`, or lower `cache_mb`".into()
            }
            _ => root,
        };
        let _in_request = host.span.enter();
        log_backtrace(&host.name, &error);
        if host.panic.is_some() {
            tracing::info!(target: "plugin", "inlined functions show only after `logitbox plugin build --debug`");
        }
        format!("in {}, {}", host.call().name(), abridge(cause))
    })
}

fn log_backtrace(plugin: &str, error: &wasmtime::Error) {
    const MACHINERY: [&str; 6] =
        ["std::", "core::panicking", "__rust", "~lib/", "build/entry", "wit-component"];
    let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
    let names = frames.iter().filter_map(|frame| frame.func_name());
    let names = names.map(|name| format!("{:#}", rustc_demangle::demangle(name)));
    for name in names.skip_while(|name| MACHINERY.iter().any(|start| name.starts_with(start))) {
        // Quoted and escaped, as a plugin's own lines are.
        tracing::info!(target: "plugin", %plugin, "in {:?}", &name[..name.floor_char_boundary(200)]);
    }
}

/// Joins a call's two ways to fail: a trap, and an error that the plugin returned.
pub(crate) fn flatten<T>(
    result: wasmtime::Result<Result<T, String>>,
    store: &Store<Host>,
) -> Result<T, String> {
    let call = store.data().call().name();
    explained(result, store)?.map_err(|message| format!("in {call}, {}", abridge(message)))
}
