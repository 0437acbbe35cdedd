//! Alignments that are known to be powers of two.

use core::fmt;

/// An alignment in bytes: always a power of two.
///
/// **Cost:** never blocks; every method takes constant time.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Align {
    log2: u8,
}

impl Align {
    /// No alignment at all.
    pub const ONE: Self = Self { log2: 0 };

    /// An alignment of `bytes`, or `None` unless that is a power of two.
    pub const fn new(bytes: u64) -> Option<Self> {
        if bytes.is_power_of_two() { Some(Self::at_least(bytes)) } else { None }
    }

    /// The smallest alignment of at least `bytes`, or 2⁶³ if there is none.
    pub const fn at_least(bytes: u64) -> Self {
        let log2 = match bytes.checked_next_power_of_two() {
            Some(power) => power.trailing_zeros() as u8,
            None => 63,
        };
        Self { log2 }
    }

    /// The alignment of the type `T`.
    pub const fn of<T>() -> Self {
        Self::at_least(align_of::<T>() as u64)
    }

    pub(crate) const fn log2(self) -> u8 {
        self.log2
    }

    /// The alignment in bytes.
    #[inline]
    pub const fn bytes(self) -> u64 {
        1 << self.log2
    }

    /// Whether `value` is a multiple of this alignment.
    #[inline]
    pub const fn divides(self, value: u64) -> bool {
        self.floor(value) == value
    }

    /// The largest multiple that is at most `value`.
    #[inline]
    pub const fn floor(self, value: u64) -> u64 {
        value & !(self.bytes() - 1)
    }

    /// The smallest multiple that is at least `value`, or `None` if it overflows.
    #[inline]
    pub const fn ceil(self, value: u64) -> Option<u64> {
        match value.checked_add(self.bytes() - 1) {
            Some(raised) => Some(self.floor(raised)),
            None => None,
        }
    }
}

impl fmt::Debug for Align {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Align({})", self.bytes())
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Align {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "Align({=u64})", self.bytes());
    }
}
