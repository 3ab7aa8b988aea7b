//! Matrix products and attention that stand in for llama.cpp's own.
//!
//! llama.cpp picks its kernels by the size of the batch and of the cache, and each rounds differently.
//! These give the same bits for any batch, any number of threads and any instruction set. A register's
//! lanes always hold different outputs, so no sum runs across them, and each has one fixed order.
//!
//! `formats` unpack weights, `simd` has the instruction sets, `product` and `attention` do the tiling,
//! and `graph` puts them into llama.cpp's graphs.
#![allow(unsafe_code)]

mod attention;
mod check;
mod formats;
mod graph;
mod product;
mod simd;
#[cfg(test)]
mod tests;

pub use check::instruction_set;
pub use graph::{Kernels, has_fast_kernel, hook_buffers};
