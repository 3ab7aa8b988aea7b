//! What each operation means, on one lane.

use std::hint::black_box;

use super::Simd;

#[derive(Clone, Copy)]
pub(super) struct Plain;

impl Simd for Plain {
    const LANES: usize = 1;
    const IS_NARROW: bool = false;
    type Int = i32;
    type Float = f32;

    unsafe fn columns(self, row: impl Fn(usize) -> *const u8) -> [i32; 4] {
        // SAFETY: the caller's promise.
        unsafe { row(0).cast::<[i32; 4]>().read_unaligned() }
    }

    unsafe fn load(self, values: *const f32) -> f32 {
        // SAFETY: the caller's promise.
        unsafe { *values }
    }

    unsafe fn load_halves(self, values: *const u16) -> f32 {
        // SAFETY: the caller's promise.
        from_half(unsafe { *values })
    }

    unsafe fn store(self, target: *mut f32, value: f32) {
        // SAFETY: the caller's promise.
        unsafe { *target = value };
    }

    fn int(self, value: i32) -> i32 {
        value
    }

    fn and(self, a: i32, b: i32) -> i32 {
        a & b
    }

    fn or(self, a: i32, b: i32) -> i32 {
        a | b
    }

    fn xor(self, a: i32, b: i32) -> i32 {
        a ^ b
    }

    fn left(self, a: i32, bits: u32) -> i32 {
        a << bits
    }

    fn right(self, a: i32, bits: u32) -> i32 {
        (a as u32 >> bits) as i32
    }

    fn right_signed(self, a: i32, bits: u32) -> i32 {
        a >> bits
    }

    fn look_up(self, table: [u8; 16], bytes: i32) -> i32 {
        i32::from_le_bytes(bytes.to_le_bytes().map(|byte| table[usize::from(byte)]))
    }

    fn add_products(self, sum: i32, unsigned: i32, signed: i32) -> i32 {
        let pairs = unsigned.to_le_bytes().into_iter().zip(signed.to_le_bytes());
        // Kept from the vectoriser, which gets these sums wrong in LLVM 22 when it builds for Zen 5.
        sum + pairs.map(|(a, b)| black_box(i32::from(a) * i32::from(b as i8))).sum::<i32>()
    }

    fn multiplier(self, scale: i32) -> i32 {
        scale
    }

    fn add_scaled(self, total: i32, sum: i32, multiplier: i32) -> i32 {
        total + sum * multiplier
    }

    fn add_pair_products(self, total: i32, a: i32, b: i32) -> i32 {
        total + i32::from(a as i16) * i32::from(b as i16) + (a >> 16) * (b >> 16)
    }

    fn float(self, value: f32) -> f32 {
        value
    }

    fn convert(self, a: i32) -> f32 {
        a as f32
    }

    fn with_bits(self, a: i32) -> f32 {
        f32::from_bits(a as u32)
    }

    fn halves(self, a: i32) -> [f32; 2] {
        [a as u16, (a >> 16) as u16].map(from_half)
    }

    fn mul(self, a: f32, b: f32) -> f32 {
        a * b
    }

    fn mul_add(self, a: f32, b: f32, c: f32) -> f32 {
        a.mul_add(b, c)
    }
}

fn from_half(half: u16) -> f32 {
    let (sign, rest) = (u32::from(half & 0x8000) << 16, u32::from(half & 0x7FFF) << 13);
    match half & 0x7C00 {
        0x7C00 => f32::from_bits(sign | rest | f32::INFINITY.to_bits()),
        // The two types' exponents are counted from 15 and from 127.
        _ => f32::from_bits(sign | rest) * f32::from_bits((127 + 112) << 23),
    }
}
