//! The instruction sets. Each is a few operations on registers whose lanes have 32 bits.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod plain;

/// The most lanes that any of them has.
pub(crate) const MOST_LANES: usize = 16;

/// A value of such a type exists only where the processor has its instructions.
///
/// Code that is generic over it must be inlined into `InstructionSet::run`, or it is compiled without
/// them. So it is marked `inline(always)`, and calls these methods from loops, not from closures.
pub(crate) trait Simd: Copy {
    const LANES: usize;
    /// Whether `add_products` keeps its sum in two halves of 16 bits, which can overflow.
    const IS_NARROW: bool;
    type Int: Copy;
    type Float: Copy;

    /// Reads 16 bytes from each lane's `row`. Register `i` gets bytes `4i` to `4i + 3`.
    unsafe fn columns(self, row: impl Fn(usize) -> *const u8) -> [Self::Int; 4];
    unsafe fn load(self, values: *const f32) -> Self::Float;
    /// Of one `f16` for each lane.
    unsafe fn load_halves(self, values: *const u16) -> Self::Float;
    unsafe fn store(self, target: *mut f32, values: Self::Float);

    fn int(self, value: i32) -> Self::Int;
    fn and(self, a: Self::Int, b: Self::Int) -> Self::Int;
    fn or(self, a: Self::Int, b: Self::Int) -> Self::Int;
    fn xor(self, a: Self::Int, b: Self::Int) -> Self::Int;
    fn left(self, a: Self::Int, bits: u32) -> Self::Int;
    fn right(self, a: Self::Int, bits: u32) -> Self::Int;
    fn right_signed(self, a: Self::Int, bits: u32) -> Self::Int;
    /// Replaces each byte, which is below 16, with the table's.
    fn look_up(self, table: [u8; 16], bytes: Self::Int) -> Self::Int;

    /// Adds the products of a lane's four bytes.
    fn add_products(self, sum: Self::Int, unsigned: Self::Int, signed: Self::Int) -> Self::Int;
    /// Keeps the compiler from reordering a long sum, whose terms would then not fit in the registers.
    #[inline(always)]
    fn settle(self, sum: Self::Int) -> Self::Int {
        sum
    }
    /// Makes a number of 16 bits ready for `add_scaled`.
    fn multiplier(self, scale: Self::Int) -> Self::Int;
    /// Adds a multiple of what `add_products` has summed.
    fn add_scaled(self, total: Self::Int, sum: Self::Int, multiplier: Self::Int) -> Self::Int;
    /// Adds the products of a lane's two signed halves.
    fn add_pair_products(self, total: Self::Int, a: Self::Int, b: Self::Int) -> Self::Int;

    fn float(self, value: f32) -> Self::Float;
    fn convert(self, a: Self::Int) -> Self::Float;
    fn with_bits(self, a: Self::Int) -> Self::Float;
    /// A lane's two `f16`, the low one first.
    fn halves(self, a: Self::Int) -> [Self::Float; 2];
    fn mul(self, a: Self::Float, b: Self::Float) -> Self::Float;
    /// With one rounding.
    fn mul_add(self, a: Self::Float, b: Self::Float, c: Self::Float) -> Self::Float;

    /// Of each byte, `count` bits from the bit `first`.
    #[inline(always)]
    fn bits(self, bytes: Self::Int, first: u32, count: u32) -> Self::Int {
        self.and(self.right(bytes, first), self.int(((1 << count) - 1) * 0x0101_0101))
    }

    #[inline(always)]
    fn byte(self, bytes: Self::Int, index: usize) -> Self::Int {
        self.and(self.right(bytes, 8 * index as u32), self.int(0xFF))
    }
}

/// Work that any instruction set can do.
pub(crate) trait Task {
    /// # Safety
    /// As the task's type says.
    unsafe fn run<S: Simd>(&self, simd: S);
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum InstructionSet {
    /// One lane in ordinary Rust, to check the others against.
    Plain,
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(avx512::Avx512<false>),
    #[cfg(target_arch = "x86_64")]
    Vnni(avx512::Avx512<true>),
}

impl InstructionSet {
    /// The vector instruction sets that this processor has, the fastest first.
    pub fn available() -> Vec<Self> {
        #[cfg(target_arch = "x86_64")]
        let all = [
            avx512::Avx512::detect().map(Self::Vnni),
            avx512::Avx512::detect().map(Self::Avx512),
            avx2::Avx2::detect().map(Self::Avx2),
        ];
        #[cfg(not(target_arch = "x86_64"))]
        let all = [None];
        all.into_iter().flatten().collect()
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "AVX2",
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "AVX-512",
            #[cfg(target_arch = "x86_64")]
            Self::Vnni(_) => "AVX-512 with VNNI",
        }
    }

    /// # Safety
    /// As the task's type says.
    pub unsafe fn run(self, task: &impl Task) {
        // SAFETY: the caller's promise, and each value shows that the processor has its instructions.
        unsafe {
            match self {
                Self::Plain => task.run(plain::Plain),
                #[cfg(target_arch = "x86_64")]
                Self::Avx2(simd) => simd.run(task),
                #[cfg(target_arch = "x86_64")]
                Self::Avx512(simd) => simd.run(task),
                #[cfg(target_arch = "x86_64")]
                Self::Vnni(simd) => simd.run(task),
            }
        }
    }
}

/// Asks for the cache lines of some bytes, which need not exist.
#[inline(always)]
pub(crate) fn prefetch(start: *const u8, bytes: usize) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..bytes).step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        // SAFETY: every x86-64 has SSE, and a prefetch may point anywhere.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(start.wrapping_add(offset).cast()) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (start, bytes);
}

/// Methods of `Simd` whose bodies are intrinsics.
#[cfg(target_arch = "x86_64")]
macro_rules! intrinsics {
    ($(fn $name:ident($($argument:ident: $kind:ty),*) -> $result:ty $body:block)*) => {$(
        #[inline(always)]
        fn $name(self, $($argument: $kind),*) -> $result {
            // SAFETY: `self` exists only where the processor has these instructions.
            unsafe { $body }
        }
    )*};
}
#[cfg(target_arch = "x86_64")]
use intrinsics;
