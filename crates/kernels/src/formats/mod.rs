//! The formats of weights. Each says how one of its blocks becomes small whole numbers and their scales.
//!
//! A new one is a file here, and a line in `ALL`.

mod mxfp4;
mod q4_0;
mod q4_k;
mod q5_k;
mod q6_k;
mod q8_0;

use llama_cpp_sys_2 as sys;

use crate::product::Product;
use crate::simd::{InstructionSet, MOST_LANES, Simd, prefetch};

pub(crate) const ALL: [Kernel; 6] = [
    Kernel::of::<mxfp4::Mxfp4>(sys::GGML_TYPE_MXFP4),
    Kernel::of::<q4_0::Q4_0>(sys::GGML_TYPE_Q4_0),
    Kernel::of::<q4_k::Q4K>(sys::GGML_TYPE_Q4_K),
    Kernel::of::<q5_k::Q5K>(sys::GGML_TYPE_Q5_K),
    Kernel::of::<q6_k::Q6K>(sys::GGML_TYPE_Q6_K),
    Kernel::of::<q8_0::Q8_0>(sys::GGML_TYPE_Q8_0),
];

/// In the largest block.
pub(crate) const MOST_VALUES: usize = 256;
const MOST_GROUPS: usize = 16;

/// In a block with one group, a weight is `scale × (quant − OFFSET)`. In a block with several, it is
/// `scale × multiplier × quant + min_scale × min`, with its group's multiplier and min.
pub(crate) trait Format {
    /// In a block.
    const VALUES: usize;
    const BYTES: usize;
    const GROUPS: usize = 1;
    /// Of a quant, which is unsigned.
    const BITS: u32;
    const OFFSET: i32 = 0;

    fn unpack<S: Simd>(simd: S, blocks: Blocks, into: &mut Unpacked<S>);
}

/// One block of a different row for each lane.
#[derive(Clone, Copy)]
pub(crate) struct Blocks<'a> {
    rows: &'a [*const u8; MOST_LANES],
    offset: usize,
    bytes: usize,
    /// The start of as many bytes as these blocks have, which will be needed later.
    ahead: *const u8,
}

/// Each register has that part of every lane's block.
pub(crate) struct Unpacked<S: Simd> {
    /// Four to a lane.
    pub quants: [S::Int; MOST_VALUES / 4],
    /// As `Simd::multiplier` gives them.
    pub multipliers: [S::Int; MOST_GROUPS],
    /// Two to a lane.
    pub mins: [S::Int; MOST_GROUPS / 2],
    pub scale: S::Float,
    pub min_scale: S::Float,
}

#[derive(Clone, Copy)]
pub(crate) struct Kernel {
    pub kind: sys::ggml_type,
    pub multiply: unsafe fn(&Product, InstructionSet),
}

impl Kernel {
    const fn of<F: Format>(kind: sys::ggml_type) -> Self {
        Self { kind, multiply: Product::compute::<F> }
    }

    pub fn find(kind: sys::ggml_type) -> Option<Self> {
        ALL.into_iter().find(|kernel| kernel.kind == kind)
    }
}

impl<'a> Blocks<'a> {
    /// # Safety
    /// Each lane's row must have this block.
    #[inline(always)]
    pub unsafe fn new<F: Format>(
        rows: &'a [*const u8; MOST_LANES],
        index: usize,
        ahead: *const u8,
    ) -> Self {
        Self { rows, offset: index * F::BYTES, bytes: F::BYTES, ahead }
    }

    /// The 16 bytes from `start`, four to a register.
    #[inline(always)]
    fn read<S: Simd>(self, simd: S, start: usize) -> [S::Int; 4] {
        assert!(start + 16 <= self.bytes);
        // A little with each read, because a burst would stall until the memory has answered.
        prefetch(self.ahead.wrapping_add(start * S::LANES), 16 * S::LANES);
        // SAFETY: they lie within the block.
        unsafe { simd.columns(|lane| self.rows[lane].add(self.offset + start)) }
    }
}

impl<S: Simd> Unpacked<S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        let (int, float) = (simd.int(0), simd.float(0.0));
        let (quants, multipliers, mins) = ([int; _], [int; _], [int; _]);
        Self { quants, multipliers, mins, scale: float, min_scale: float }
    }
}
