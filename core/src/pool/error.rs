//! Why a pool refused a call.

use core::fmt;

use super::slot::{Corrupt, Slot, Slots};

/// Why a [`Pool`](super::Pool) refused a call. A refused call changes nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum PoolError {
    /// Fewer bytes are free than were asked for.
    OutOfBytes {
        /// The size asked for.
        requested: u64,
        /// The bytes that are free.
        free: u64,
    },
    /// Enough bytes are free, but not in one piece with the alignment asked for.
    Fragmented {
        /// The size asked for.
        requested: u64,
        /// The bytes that are free.
        free: u64,
        /// The largest block available, at the granule's alignment.
        largest: u64,
    },
    /// There is room, but no slot to record it in. See [`slots_needed`](super::slots_needed).
    OutOfSlots {
        /// The number of slots that the pool has.
        slots: usize,
    },
    /// An alignment or a granule is not a power of two.
    BadAlignment {
        /// The value given.
        align: u64,
    },
    /// A region, an alignment or a granule does not fit in a `usize`: on 32-bit targets, it is
    /// 4 GiB or more. A longer range can be added as several regions.
    TooLarge {
        /// The size of the region, or the value given.
        bytes: u64,
    },
    /// A range holds no whole granule.
    EmptyRegion {
        /// The start of the range given.
        start: u64,
        /// The end of the range given.
        end: u64,
    },
    /// A range overlaps a region of the pool.
    Overlap {
        /// The start of the region that is in the way.
        start: u64,
        /// The end of the region that is in the way.
        end: u64,
    },
    /// A region still holds a live block.
    RegionInUse {
        /// The start of the region.
        start: u64,
    },
    /// A block was already freed, or is from another pool.
    StaleBlock {
        /// The start of the block.
        start: u64,
    },
    /// A region was already released, or is from another pool.
    StaleRegion {
        /// The start of the region.
        start: u64,
    },
    /// Something overwrote the pool's records. Safe code cannot cause this.
    Corrupt,
    /// [`Pool::validate`](super::Pool::validate) found that something overwrote them.
    Broken {
        /// The first invariant that does not hold.
        invariant: &'static str,
    },
}

impl PoolError {
    #[inline]
    pub(super) fn out_of(slots: &[Slot]) -> Self {
        Self::OutOfSlots { slots: slots.usable() }
    }
}

/// Sizes are words, which spares small cores 64-bit arithmetic. Only addresses are always `u64`.
#[inline]
pub(super) const fn to_word(bytes: u64) -> Result<usize, PoolError> {
    if bytes as usize as u64 == bytes {
        Ok(bytes as usize)
    } else {
        Err(PoolError::TooLarge { bytes })
    }
}

impl fmt::Display for PoolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::OutOfBytes { requested, free } => {
                write!(f, "out of bytes: {requested} B requested, {free} B free")
            }
            Self::Fragmented { requested, free, largest } => write!(
                f,
                "fragmented: {requested} B requested, {free} B free, largest block {largest} B"
            ),
            Self::OutOfSlots { slots } => write!(f, "out of slots: {slots} are too few"),
            Self::BadAlignment { align } => write!(f, "alignment {align} is not a power of two"),
            Self::TooLarge { bytes } => {
                write!(f, "{bytes} B is too large for a region or an alignment on this target")
            }
            Self::EmptyRegion { start, end } => {
                write!(f, "the range {start:#x}..{end:#x} holds no whole granule")
            }
            Self::Overlap { start, end } => {
                write!(f, "the range overlaps the region {start:#x}..{end:#x}")
            }
            Self::RegionInUse { start } => write!(f, "the region at {start:#x} holds a live block"),
            Self::StaleBlock { start } => {
                write!(f, "the block at {start:#x} was already freed, or is from another pool")
            }
            Self::StaleRegion { start } => {
                write!(f, "the region at {start:#x} was already released, or is from another pool")
            }
            Self::Corrupt => f.write_str("the pool's records were overwritten"),
            Self::Broken { invariant } => write!(f, "broken invariant: {invariant}"),
        }
    }
}

impl core::error::Error for PoolError {}

impl From<Corrupt> for PoolError {
    #[inline]
    fn from(_: Corrupt) -> Self {
        Self::Corrupt
    }
}

/// What an allocation lacked. The numbers are gathered later, off the fast path.
#[derive(Clone, Copy, Debug)]
// As wide as an index, so that either comes back in a register.
#[repr(u32)]
pub(super) enum Miss {
    Room,
    Slots,
    Corrupt,
}

impl From<Corrupt> for Miss {
    #[inline]
    fn from(_: Corrupt) -> Self {
        Self::Corrupt
    }
}
