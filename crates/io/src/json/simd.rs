//! Compares 32 bytes at once, with the instructions chosen when the program runs.

#![allow(unsafe_code)]

use wide::u8x16;

/// An instruction set. A result has one bit for each byte, the first byte lowest.
pub trait Simd: Copy {
    /// 32 bytes in registers.
    type Block: Copy;

    /// Loads a block.
    fn load(self, bytes: &[u8; 32]) -> Self::Block;
    /// Which bytes equal `byte`.
    fn equal(self, block: Self::Block, byte: u8) -> u32;
    /// Which bytes are at most `byte`.
    fn at_most(self, block: Self::Block, byte: u8) -> u32;
    /// Which bytes are the same in both blocks.
    fn same(self, a: Self::Block, b: Self::Block) -> u32;
}

/// Work that can be compiled for any instruction set. `run` must be `inline(always)`.
pub trait Work {
    /// What the work returns.
    type Output;

    /// Does the work with the instructions of `simd`.
    fn run<S: Simd>(self, simd: S) -> Self::Output;
}

/// Does `work` with the best instruction set of this processor.
pub fn run_widest<W: Work>(work: W) -> W::Output {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
    {
        // SAFETY: the processor has the features that the function enables.
        return unsafe { avx2::run(work) };
    }
    work.run(Portable)
}

/// What every processor of the target has: SSE2 on x86-64, NEON on aarch64.
#[derive(Clone, Copy)]
pub struct Portable;

impl Simd for Portable {
    type Block = [u8x16; 2];

    #[inline(always)]
    fn load(self, bytes: &[u8; 32]) -> Self::Block {
        let (halves, _) = bytes.as_chunks();
        [u8x16::from_array(halves[0]), u8x16::from_array(halves[1])]
    }

    #[inline(always)]
    fn equal(self, [low, high]: Self::Block, byte: u8) -> u32 {
        let byte = u8x16::splat(byte);
        low.simd_eq(byte).to_bitmask() | high.simd_eq(byte).to_bitmask() << 16
    }

    #[inline(always)]
    fn same(self, a: Self::Block, b: Self::Block) -> u32 {
        a[0].simd_eq(b[0]).to_bitmask() | a[1].simd_eq(b[1]).to_bitmask() << 16
    }

    #[inline(always)]
    fn at_most(self, [low, high]: Self::Block, byte: u8) -> u32 {
        let byte = u8x16::splat(byte);
        low.min(byte).simd_eq(low).to_bitmask() | high.min(byte).simd_eq(high).to_bitmask() << 16
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::{
        __m256i, _mm256_cmpeq_epi8, _mm256_loadu_si256, _mm256_min_epu8, _mm256_movemask_epi8,
        _mm256_set1_epi8,
    };

    use super::{Simd, Work};

    /// Made only by [`run`], so a value proves that the processor has AVX2.
    #[derive(Clone, Copy)]
    struct Avx2;

    #[target_feature(enable = "avx2,bmi1,bmi2")]
    pub fn run<W: Work>(work: W) -> W::Output {
        work.run(Avx2)
    }

    impl Simd for Avx2 {
        type Block = __m256i;

        #[inline(always)]
        fn load(self, bytes: &[u8; 32]) -> __m256i {
            // SAFETY: `self` proves AVX2, and the load is unaligned and of exactly these bytes.
            unsafe { _mm256_loadu_si256(bytes.as_ptr().cast()) }
        }

        #[inline(always)]
        fn equal(self, block: __m256i, byte: u8) -> u32 {
            // SAFETY: `self` proves AVX2.
            unsafe {
                _mm256_movemask_epi8(_mm256_cmpeq_epi8(block, _mm256_set1_epi8(byte as i8))) as u32
            }
        }

        #[inline(always)]
        fn same(self, a: __m256i, b: __m256i) -> u32 {
            // SAFETY: `self` proves AVX2.
            unsafe { _mm256_movemask_epi8(_mm256_cmpeq_epi8(a, b)) as u32 }
        }

        #[inline(always)]
        fn at_most(self, block: __m256i, byte: u8) -> u32 {
            // SAFETY: `self` proves AVX2.
            unsafe {
                let least = _mm256_min_epu8(block, _mm256_set1_epi8(byte as i8));
                _mm256_movemask_epi8(_mm256_cmpeq_epi8(block, least)) as u32
            }
        }
    }
}
