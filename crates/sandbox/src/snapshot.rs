//! Freezes an instance's memory and globals into a new component, with Wizer.

use wasmtime::component::{Lift, WasmList};
use wasmtime::format_err;
use wasmtime_wizer::{ComponentContext, ComponentInstanceState, Wizer};

use crate::LoadError;
use crate::host::Export;
use crate::instance::Instance;

/// Returns the component with exports added through which its state can be read.
pub(crate) fn instrument(component: &[u8]) -> Result<(ComponentContext<'_>, Vec<u8>), LoadError> {
    Wizer::new().instrument_component(component).map_err(failed)
}

/// `instance` must be of the instrumented form of `component`.
pub(crate) async fn take(component: &[u8], instance: Instance) -> Result<Vec<u8>, LoadError> {
    let (context, _) = instrument(component)?;
    let mut reader = Reader { instance, error: None };
    // The whole memory is read as one list, and `memory_mb` already bounds it.
    reader.instance.store.set_hostcall_fuel(usize::MAX);
    let snapshot = Wizer::new().snapshot_component(&context, &mut reader).await;
    reader.error.map_or(snapshot, Err).map_err(failed)
}

fn failed(error: wasmtime::Error) -> LoadError {
    LoadError::NoSnapshot(format!("{error:#}"))
}

struct Reader {
    instance: Instance,
    /// Wizer's trait has no way to fail, so an error waits here.
    error: Option<wasmtime::Error>,
}

impl Reader {
    async fn read<T: Lift + 'static>(&mut self, interface: &str, name: &str) -> Option<T> {
        let raw = self.instance.raw;
        let (_, store) = self.instance.enter(Export::Prepare);
        let value = async {
            let interface = raw.get_export_index(&mut *store, None, interface);
            let export = raw.get_export_index(&mut *store, interface.as_ref(), name);
            let export = export.ok_or_else(|| format_err!("the accessor {name} is missing"))?;
            let function = raw.get_typed_func::<(), (T,)>(&mut *store, export)?;
            Ok(function.call_async(store, ()).await?.0)
        };
        value.await.map_err(|error| self.error = Some(error)).ok()
    }
}

impl ComponentInstanceState for Reader {
    async fn call_func_ret_list_u8(
        &mut self,
        interface: &str,
        name: &str,
        contents: impl FnOnce(&[u8]) + Send,
    ) {
        match self.read::<WasmList<u8>>(interface, name).await {
            Some(list) => contents(list.as_le_slice(&self.instance.store)),
            None => contents(&[]),
        }
    }

    async fn call_func_ret_s32(&mut self, interface: &str, name: &str) -> i32 {
        self.read(interface, name).await.unwrap_or_default()
    }

    async fn call_func_ret_s64(&mut self, interface: &str, name: &str) -> i64 {
        self.read(interface, name).await.unwrap_or_default()
    }

    async fn call_func_ret_f32(&mut self, interface: &str, name: &str) -> u32 {
        self.read(interface, name).await.map_or(0, f32::to_bits)
    }

    async fn call_func_ret_f64(&mut self, interface: &str, name: &str) -> u64 {
        self.read(interface, name).await.map_or(0, f64::to_bits)
    }
}
