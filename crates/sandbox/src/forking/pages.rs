//! Which pages of a memory differ from its snapshot's.

use std::fs::File;
use std::os::unix::fs::FileExt;

use rustix::param::page_size;

/// Those that aren't the file's that the snapshot is mapped from, as Linux lists them. That takes a
/// hundredth of the time of comparing all. The first page must have been written.
pub(super) fn written(memory: &[u8]) -> Option<Vec<usize>> {
    const PRESENT: u64 = 1 << 63;
    const SWAPPED: u64 = 1 << 62;
    const OF_A_FILE: u64 = 1 << 61;
    let mut entries = vec![[0; 8]; memory.len() / page_size()];
    let offset = memory.as_ptr().addr() / page_size() * size_of::<u64>();
    let map = File::open("/proc/self/pagemap").ok()?;
    map.read_exact_at(entries.as_flattened_mut(), offset as u64).ok()?;
    let is_own = |entry: u64| entry & (PRESENT | SWAPPED) != 0 && entry & OF_A_FILE == 0;
    let pages = (0..entries.len()).filter(|&page| is_own(u64::from_ne_bytes(entries[page])));
    // Some sandboxed kernels list nothing.
    Some(Vec::from_iter(pages)).filter(|pages| pages.first() == Some(&0))
}

pub(super) fn differing(memory: &[u8], fresh: &[u8]) -> Vec<usize> {
    let pairs = memory.chunks(page_size()).zip(fresh.chunks(page_size())).enumerate();
    pairs.filter(|(_, (own, fresh))| own != fresh).map(|(page, _)| page).collect()
}

#[test]
#[cfg(target_os = "linux")]
fn both_ways_find_the_pages_that_were_written_and_none_that_was_only_read() {
    use std::io::Write;

    use rustix::mm::{MapFlags, ProtFlags, mmap};

    let (fresh, mut file) = (vec![7; 8 * page_size()], tempfile::tempfile().unwrap());
    file.write_all(&fresh).unwrap();
    #[allow(unsafe_code)]
    // SAFETY: the mapping is new and private, and stays until the test ends.
    let memory = unsafe {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        let start = mmap(std::ptr::null_mut(), fresh.len(), access, MapFlags::PRIVATE, &file, 0);
        std::slice::from_raw_parts_mut(start.unwrap().cast::<u8>(), fresh.len())
    };
    [0, 3, 4].into_iter().for_each(|page| memory[page * page_size() + 9] = 1);
    assert_eq!(differing(memory, &fresh), [0, 3, 4]);
    // A kernel that keeps no list must not be taken to say that nothing was written.
    assert!(written(memory).is_none_or(|pages| pages == [0, 3, 4]));
}
