//! Copies the logits into a plugin's memory, which the last pass has pushed out of the caches.
//!
//! wasmtime's own loop waits for that memory line by line. Replacing it takes the hidden items that
//! its derive macros use, so a new wasmtime may need changes here.

#![allow(unsafe_code)]

use std::mem::MaybeUninit;

use wasmtime::Result;
use wasmtime::component::__internal::{
    CanonicalAbiInfo, InstanceType, InterfaceType, LowerContext,
};
use wasmtime::component::{ComponentType, Lower};

/// The logits in a cache line.
const LINE: usize = 16;

/// Memory serves several distant places at once faster than one.
const STREAMS: usize = 4;
const BYTES_AHEAD: usize = 512;

/// To a plugin, an `f32`.
#[repr(transparent)]
pub(crate) struct Logit(f32);

impl Logit {
    pub fn list(values: &[f32]) -> &[Self] {
        // SAFETY: the type is transparent.
        unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), values.len()) }
    }
}

// SAFETY: every item is that of `f32`.
unsafe impl ComponentType for Logit {
    type Lower = <f32 as ComponentType>::Lower;
    const ABI: CanonicalAbiInfo = f32::ABI;
    const MAY_REQUIRE_REALLOC: bool = f32::MAY_REQUIRE_REALLOC;

    fn typecheck(ty: &InterfaceType, types: &InstanceType<'_>) -> Result<()> {
        f32::typecheck(ty, types)
    }
}

// SAFETY: each method writes what that of `f32` does.
unsafe impl Lower for Logit {
    fn linear_lower_to_flat<T>(
        &self,
        context: &mut LowerContext<'_, T>,
        ty: InterfaceType,
        target: &mut MaybeUninit<Self::Lower>,
    ) -> Result<()> {
        self.0.linear_lower_to_flat(context, ty, target)
    }

    fn linear_lower_to_memory<T>(
        &self,
        context: &mut LowerContext<'_, T>,
        ty: InterfaceType,
        offset: usize,
    ) -> Result<()> {
        self.0.linear_lower_to_memory(context, ty, offset)
    }

    fn linear_store_list_to_memory<T>(
        context: &mut LowerContext<'_, T>,
        _: InterfaceType,
        offset: usize,
        logits: &[Self],
    ) -> Result<()> {
        // wasmtime has checked the place that the plugin gave.
        let target = &mut context.as_slice_mut()[offset..][..size_of_val(logits)];
        copy_to_cold(logits, target.as_chunks_mut().0);
        Ok(())
    }
}

fn copy_to_cold(logits: &[Logit], target: &mut [[u8; 4]]) {
    let stream_length = logits.len() / (STREAMS * LINE) * LINE;
    for line in (0..stream_length).step_by(LINE) {
        for stream in 0..STREAMS {
            let at = stream * stream_length + line;
            prefetch_to_write(target.as_ptr().wrapping_add(at).wrapping_byte_add(BYTES_AHEAD));
            copy(&logits[at..at + LINE], &mut target[at..at + LINE]);
        }
    }
    let rest = STREAMS * stream_length;
    copy(&logits[rest..], &mut target[rest..]);
}

#[inline(always)]
fn copy(logits: &[Logit], target: &mut [[u8; 4]]) {
    for (bytes, logit) in target.iter_mut().zip(logits) {
        *bytes = logit.0.to_le_bytes();
    }
}

#[inline(always)]
fn prefetch_to_write(_address: *const [u8; 4]) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has SSE, and a prefetch can't fault.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_ET0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_ET0>(_address.cast());
    }
}

#[test]
fn a_vocabulary_of_any_size_arrives_whole() {
    for size in (0..200).chain([49_152, 50_257]) {
        let values: Vec<f32> = (0..size).map(|token| token as f32 - 0.5).collect();
        let mut target = vec![[0xFF; 4]; size];
        copy_to_cold(Logit::list(&values), &mut target);
        let arrived: Vec<f32> = target.into_iter().map(f32::from_le_bytes).collect();
        assert_eq!(arrived, values);
    }
}
