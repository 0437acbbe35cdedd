//! What a pool hands out.

use core::ops::Range;

use super::slot::{Index, NONE};

/// An allocated range of addresses.
///
/// It carries a 32-bit serial number, by which the pool tells it from a later block in the same
/// place.
///
/// **Cost:** never blocks; every method takes constant time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use = "a block stays allocated until it is freed"]
pub struct Block {
    pub(super) start: u64,
    pub(super) size: usize,
    pub(super) index: Index,
    pub(super) serial: u32,
}

impl Block {
    /// The block that a request for zero bytes gets.
    pub const EMPTY: Self = Self { start: 0, size: 0, index: NONE, serial: 0 };

    /// The first address.
    #[inline]
    pub const fn start(self) -> u64 {
        self.start
    }

    /// The size in bytes: what was asked for, rounded up to the granule.
    #[inline]
    pub const fn size(self) -> u64 {
        self.size as u64
    }

    /// The block's addresses.
    #[inline]
    pub const fn range(self) -> Range<u64> {
        self.start..self.start + self.size()
    }
}

/// A range of addresses that was added to a pool.
///
/// **Cost:** never blocks; every method takes constant time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Region {
    pub(super) start: u64,
    pub(super) size: usize,
    pub(super) index: Index,
    pub(super) serial: u32,
}

impl Region {
    /// The first address, after trimming to the granule.
    pub const fn start(self) -> u64 {
        self.start
    }

    /// The size in bytes, after trimming to the granule.
    pub const fn size(self) -> u64 {
        self.size as u64
    }

    /// The region's addresses.
    pub const fn range(self) -> Range<u64> {
        self.start..self.start + self.size()
    }
}
