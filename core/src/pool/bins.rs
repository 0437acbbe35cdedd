//! Free spans, in lists by size.

use super::slot::{Corrupt, FIRST_IN_BIN, Index, NONE, Slot, Slots};
use crate::Align;

/// The index of a bin's first span. Small targets trade the number of slots for RAM.
#[cfg(target_pointer_width = "64")]
pub(super) type Head = u32;
#[cfg(not(target_pointer_width = "64"))]
pub(super) type Head = u16;

/// Four bins to each power of two cover all of `u64`.
pub(super) type Bin = u8;
const BINS: usize = 1 << Bin::BITS;
const WORD_BITS: usize = usize::BITS as usize;
const WORDS: usize = BINS / WORD_BITS;

/// The exponent of `size` and the two bits after its leading one, like a tiny float.
#[inline(always)]
const fn magnitude(size: u64) -> Bin {
    let size = if size > i64::MAX as u64 { i64::MAX } else { size as i64 };
    ((size as f64).to_bits() >> 50) as Bin
}

/// The word of the bitmap that `bin` is in, and its position there.
#[inline(always)]
const fn locate(bin: Bin) -> (usize, usize) {
    (bin as usize / WORD_BITS, bin as usize % WORD_BITS)
}

#[derive(Debug)]
#[repr(C)]
pub(super) struct Bins {
    /// The magnitude of the granule. Counting from it keeps most searches in the first word.
    smallest: Bin,
    /// A bit for each bin that holds a span.
    pub(super) occupied: [usize; WORDS],
    pub(super) heads: [Head; BINS],
}

impl Bins {
    pub(super) const fn new(granule: Align) -> Self {
        Self {
            smallest: magnitude(granule.bytes()),
            occupied: [0; WORDS],
            heads: [0; BINS],
        }
    }

    /// The bin for spans of `size` bytes, at least a granule. Spans in higher bins are larger.
    #[inline(always)]
    pub(super) const fn bin_of(&self, size: u64) -> Bin {
        magnitude(size).wrapping_sub(self.smallest)
    }

    /// The newest span of `bin`, or `NONE`.
    #[inline(always)]
    pub(super) fn first(&self, bin: Bin) -> Index {
        self.heads[usize::from(bin)] as Index
    }

    /// The lowest occupied bin above `bin`.
    #[inline(always)]
    pub(super) fn next_above(&self, bin: Bin) -> Option<Bin> {
        let (mut word, bit) = locate(bin);
        let mut bits = self.occupied[word] & (!1 << bit);
        while bits == 0 {
            word += 1;
            bits = *self.occupied.get(word)?;
        }
        Some((word * WORD_BITS + bits.trailing_zeros() as usize) as Bin)
    }

    /// The highest occupied bin.
    pub(super) fn highest(&self) -> Option<Bin> {
        let mut words = self.occupied.iter().enumerate().rev();
        words.find_map(|(word, bits)| {
            Some((word * WORD_BITS + bits.checked_ilog2()? as usize) as Bin)
        })
    }

    pub(super) fn is_marked(&self, bin: Bin) -> bool {
        let (word, bit) = locate(bin);
        self.occupied[word] >> bit & 1 != 0
    }

    /// Puts the span at `index`, of `size` bytes, first in its bin.
    #[inline(always)]
    pub(super) fn push(
        &mut self,
        slots: &mut [Slot],
        index: Index,
        size: u64,
    ) -> Result<(), Corrupt> {
        let bin = self.bin_of(size);
        let second = self.first(bin);
        let span = slots.at_mut(index)?;
        (span.back, span.forward) = (FIRST_IN_BIN | u32::from(bin), second);
        slots.at_mut(second)?.back = index;
        self.heads[usize::from(bin)] = index as Head;
        let (word, bit) = locate(bin);
        self.occupied[word] |= 1 << bit;
        Ok(())
    }

    /// Takes the first span out of `bin`.
    #[inline(always)]
    pub(super) fn pop(&mut self, slots: &mut [Slot], bin: Bin) -> Result<(), Corrupt> {
        let Slot { back, forward, .. } = *slots.at(self.first(bin))?;
        slots.at_mut(forward)?.back = back;
        self.set_first(bin, forward);
        Ok(())
    }

    /// Takes the span at `index` out of its bin.
    #[inline(always)]
    pub(super) fn remove(&mut self, slots: &mut [Slot], index: Index) -> Result<(), Corrupt> {
        let Slot { back, forward, .. } = *slots.at(index)?;
        slots.at_mut(forward)?.back = back;
        if back < FIRST_IN_BIN {
            slots.at_mut(back)?.forward = forward;
        } else {
            self.set_first(back as Bin, forward);
        }
        Ok(())
    }

    /// Replaces the first span of an occupied bin.
    #[inline(always)]
    fn set_first(&mut self, bin: Bin, index: Index) {
        self.heads[usize::from(bin)] = index as Head;
        let (word, bit) = locate(bin);
        self.occupied[word] ^= usize::from(index == NONE) << bit;
    }
}
