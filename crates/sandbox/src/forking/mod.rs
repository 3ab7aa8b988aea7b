//! Copies one instance's state into a fresh one of the same snapshot.
//!
//! That state is its memories and its mutable globals, since a plugin that changes a table is refused.
//! wasmtime shows neither of a component, so `accessors` adds exports that reach them.

mod accessors;
mod pages;

pub(crate) use accessors::add_accessors;
use rustix::param::page_size;
use wasmtime::component::{ComponentNamedList, Lift, Lower, WasmList};
use wasmtime::{Result, format_err};

use crate::host::Export;
use crate::instance::{Instance, explained};

pub(crate) async fn copy_state(from: &mut Instance, to: &mut Instance) -> Result<(), String> {
    from.enter(Export::Fork);
    to.enter(Export::Fork);
    // A memory is passed as one list, and `memory_mb` bounds it already.
    let fuel = from.store.hostcall_fuel();
    [&mut *from, to].into_iter().for_each(|own| own.store.set_hostcall_fuel(usize::MAX));
    let outcome = copy(from, to).await;
    [&mut *from, to].into_iter().for_each(|own| own.store.set_hostcall_fuel(fuel));
    explained(outcome, &to.store)
}

async fn copy(from: &mut Instance, to: &mut Instance) -> Result<()> {
    let (values,): (u32,) = call(from, "values", ()).await?;
    for index in 0..values {
        let (value,): (u64,) = call(from, "get", (index,)).await?;
        call::<_, ()>(to, "set", (index, value)).await?;
    }
    let (memories,): (u32,) = call(from, "memories", ()).await?;
    for memory in 0..memories {
        let (view, write) = (format!("view{memory}"), format!("write{memory}"));
        let (theirs,): (WasmList<u8>,) = call(from, &view, ()).await?;
        let theirs = theirs.as_le_slice(&from.store);
        // The others stay shared with the snapshot.
        let changed = match pages::written(theirs) {
            Some(written) => written,
            None => {
                let (fresh,): (WasmList<u8>,) = call(to, &view, ()).await?;
                pages::differing(theirs, fresh.as_le_slice(&to.store))
            }
        };
        for run in changed.chunk_by(|one, next| one + 1 == *next) {
            let start = run[0] * page_size();
            call::<_, ()>(to, "seek", (start as u32,)).await?;
            call::<_, ()>(to, &write, (&theirs[start..][..run.len() * page_size()],)).await?;
        }
    }
    Ok(())
}

async fn call<Params, Results>(
    instance: &mut Instance,
    name: &str,
    params: Params,
) -> Result<Results>
where
    Params: ComponentNamedList + Lower + Send + Sync,
    Results: ComponentNamedList + Lift + Send + Sync + 'static,
{
    let Instance { store, raw, .. } = instance;
    let name = accessors::export_name(name);
    let function = raw.get_func(&mut *store, &name).ok_or_else(|| format_err!("no `{name}`"))?;
    function.typed::<Params, Results>(&*store)?.call_async(store, params).await
}
