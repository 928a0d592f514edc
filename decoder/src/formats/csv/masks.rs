//! Finds bytes 64 at a time, with the widest vector instructions that the processor turns out to have.

use fearless_simd::prelude::*;
use fearless_simd::u8x64;

pub const BLOCK: usize = 64;

/// For each of `wanted`, a bit for each of the first 64 bytes that equals it. Past their end, the bytes read as NUL.
#[inline(always)]
pub fn masks<S: Simd, const N: usize>(simd: S, bytes: &[u8], wanted: [u8; N]) -> [u64; N] {
    let block = bytes.first_chunk::<BLOCK>().copied().unwrap_or_else(|| padded(bytes));
    let (lanes, mut found) = (u8x64::from_slice(simd, &block), [0; N]);
    for (found, byte) in found.iter_mut().zip(wanted) {
        *found = lanes.simd_eq(u8x64::splat(simd, byte)).to_bitmask();
    }
    found
}

fn padded(bytes: &[u8]) -> [u8; BLOCK] {
    let mut block = [0; BLOCK];
    block[..bytes.len()].copy_from_slice(bytes);
    block
}
