//! Free spans, in lists by size.

use super::slot::{Corrupt, FIRST_IN_BIN, Index, NONE, Slot, Slots};

/// The index of a bin's first span. Small targets trade slots and bins for RAM.
#[cfg(target_pointer_width = "64")]
pub(super) type Head = u32;
#[cfg(not(target_pointer_width = "64"))]
pub(super) type Head = u16;

/// Each power of two is divided into 2 to the power of this many bins.
const STEP_BITS: u32 = if Head::BITS == 32 { 3 } else { 2 };
pub(super) const BINS: usize = 64 << STEP_BITS;
const WORD_BITS: usize = usize::BITS as usize;
const WORDS: usize = BINS / WORD_BITS;

/// Holds only the free end of the newest region. No size maps this high, so searches reach it last.
pub(super) const TAIL: usize = BINS - 1;

/// The bin for spans of `size` bytes. A span in a higher bin is always larger.
#[inline]
pub(super) const fn bin_of(size: u64) -> usize {
    let shift = 63 - STEP_BITS - (size | 1 << STEP_BITS).leading_zeros();
    (shift << STEP_BITS) as usize + (size >> shift) as usize
}

#[derive(Debug)]
pub(super) struct Bins {
    /// A bit for each word of `occupied` that is not zero.
    pub(super) summary: usize,
    /// A bit for each bin that holds a span.
    pub(super) occupied: [usize; WORDS],
    pub(super) heads: [Head; BINS],
}

impl Bins {
    pub(super) const fn new() -> Self {
        Self {
            summary: 0,
            occupied: [0; WORDS],
            heads: [0; BINS],
        }
    }

    /// The newest span of `bin`, or `NONE`.
    #[inline]
    pub(super) fn first(&self, bin: usize) -> Index {
        self.heads[bin % BINS] as Index
    }

    /// The lowest occupied bin from `bin` up, or else `TAIL`.
    #[inline]
    pub(super) fn lowest_from(&self, bin: usize) -> usize {
        let word = bin / WORD_BITS % WORDS;
        let here = self.occupied[word] >> (bin % WORD_BITS);
        if here != 0 {
            return bin + here.trailing_zeros() as usize;
        }
        let higher = self.summary & (!1 << word);
        if higher == 0 {
            return TAIL;
        }
        let word = higher.trailing_zeros() as usize % WORDS;
        word * WORD_BITS + self.occupied[word].trailing_zeros() as usize
    }

    /// The highest occupied bin other than `TAIL`.
    pub(super) fn highest(&self) -> Option<usize> {
        let mut mask = usize::MAX >> 1;
        for (word, bits) in self.occupied.iter().enumerate().rev() {
            if let Some(bit) = (bits & mask).checked_ilog2() {
                return Some(word * WORD_BITS + bit as usize);
            }
            mask = usize::MAX;
        }
        None
    }

    /// Puts the span at `index` first in `bin`.
    #[inline]
    pub(super) fn push(
        &mut self,
        slots: &mut [Slot],
        index: Index,
        bin: usize,
    ) -> Result<(), Corrupt> {
        let bin = bin % BINS;
        let second = self.first(bin);
        let span = slots.at_mut(index)?;
        span.back = FIRST_IN_BIN | bin as u32;
        span.forward = second;
        slots.at_mut(second)?.back = index;
        self.heads[bin] = index as Head;
        self.occupied[bin / WORD_BITS] |= 1 << (bin % WORD_BITS);
        self.summary |= 1 << (bin / WORD_BITS);
        Ok(())
    }

    /// Takes the span at `index` out of its bin.
    #[inline]
    pub(super) fn remove(&mut self, slots: &mut [Slot], index: Index) -> Result<(), Corrupt> {
        let Slot { back, forward, .. } = *slots.at(index)?;
        slots.at_mut(forward)?.back = back;
        if back < FIRST_IN_BIN {
            slots.at_mut(back)?.forward = forward;
            return Ok(());
        }
        let bin = back as usize % BINS;
        self.heads[bin] = forward as Head;
        let word = &mut self.occupied[bin / WORD_BITS];
        *word ^= usize::from(forward == NONE) << (bin % WORD_BITS);
        self.summary ^= usize::from(*word == 0) << (bin / WORD_BITS);
        Ok(())
    }

    /// Whether the bitmaps mark exactly the bins that hold a span.
    pub(super) fn bitmaps_agree(&self) -> bool {
        let (mut summary, mut occupied) = (0, [0; WORDS]);
        for bin in (0..BINS).filter(|&bin| self.first(bin) != NONE) {
            occupied[bin / WORD_BITS % WORDS] |= 1 << (bin % WORD_BITS);
            summary |= 1 << (bin / WORD_BITS);
        }
        (summary, occupied) == (self.summary, self.occupied)
    }
}
