//! How much more memory this process can have.

use rustix::process::{Resource, getrlimit};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// What `ulimit -v` has set, in bytes.
pub fn address_space_limit() -> Option<u64> {
    getrlimit(Resource::As).current
}

/// The least that the machine, a container and `ulimit` leave. Cached files count as free.
pub(crate) fn free_memory() -> Result<usize, String> {
    let unknown =
        |why: &dyn std::fmt::Display| format!("cannot tell how much memory is free: {why}");
    let mut system = System::new().map_err(|error| unknown(&error))?;
    let id = sysinfo::get_current_pid().map_err(|error| unknown(&error))?;
    system.refresh_memory();
    let memory = ProcessRefreshKind::nothing().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, memory);
    let own = system.process(id).ok_or_else(|| unknown(&"the system doesn't list this process"))?;
    let left = [
        own.cgroup_limits().map(|group| group.total_memory.saturating_sub(group.rss)),
        address_space_limit().map(|limit| limit.saturating_sub(own.virtual_memory())),
        getrlimit(Resource::Data).current.map(|limit| limit.saturating_sub(own.memory())),
    ];
    Ok(left.into_iter().flatten().fold(system.available_memory(), u64::min) as usize)
}
