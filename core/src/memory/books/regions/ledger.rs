//! The count of one budget's bytes.

use crate::Usage;

/// The bytes that count against one budget.
#[derive(Clone, Copy, Debug)]
pub struct Ledger {
    pub used: u64,
    pub pending: u64,
    pub(super) reserved: u64,
    /// Regions that are being obtained or given back outside the lock.
    pub(super) in_transit: u64,
    peak_used: u64,
    pub(super) peak_reserved: u64,
}

impl Ledger {
    pub(super) const NEW: Self =
        Self { used: 0, pending: 0, reserved: 0, in_transit: 0, peak_used: 0, peak_reserved: 0 };

    #[inline]
    pub fn add_used(&mut self, bytes: u64) {
        self.used += bytes;
        self.peak_used = self.peak_used.max(self.used);
    }

    pub fn reset_peaks(&mut self) {
        (self.peak_used, self.peak_reserved) = (self.used, self.reserved);
    }

    pub fn usage(&self, total: u64) -> Usage {
        let Self { used, pending, reserved, peak_used, peak_reserved, .. } = *self;
        Usage {
            total,
            used,
            pending,
            free: reserved - used - pending,
            reserved,
            peak_used,
            peak_reserved,
        }
    }
}
