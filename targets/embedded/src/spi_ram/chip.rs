//! What differs between chips: size, commands, and how long a burst may be.

use hetmem_core::backend::{Fault, FaultKind};

const MHZ: u32 = 1_000_000;
/// A command and a 24-bit address.
pub const HEADER: usize = 4;
const PSRAM_PAGE: u32 = 1024;

/// The supply voltage that an APS6404 is made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Supply {
    /// The 3 V parts, such as the APS6404L-3SQR.
    Volts3,
    /// The 1.8 V parts, whose bursts always wrap at the end of a page.
    Volts1_8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Sram,
    Psram,
}

/// A kind of SPI RAM, and the timing of its bus. Timing that cannot work is reported by
/// [`SpiRam::attach`](super::SpiRam::attach).
///
/// **Cost:** never blocks; every method takes constant time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Chip {
    pub(super) kind: Kind,
    pub(super) name: &'static str,
    pub(super) capacity: u32,
    /// Whether reads need the command that is followed by a dummy byte.
    pub(super) fast_read: bool,
    /// No burst crosses a multiple of this power of two.
    page: u32,
    longest_burst: u32,
    overclocked: bool,
}

impl Chip {
    /// Microchip's 23LC1024 and its like: 128 KiB of static RAM, for a clock of up to 20 MHz.
    pub const fn mcp23lc1024() -> Self {
        let capacity = 128 << 10;
        Self {
            kind: Kind::Sram,
            name: "23LC1024",
            capacity,
            fast_read: false,
            page: capacity,
            longest_burst: capacity,
            overclocked: false,
        }
    }

    /// AP Memory's APS6404 and its like: 8 MiB of pseudo-static RAM, clocked at `clock_hz`.
    ///
    /// The chip cannot refresh itself while it is selected, so no transaction has more bits than
    /// are clocked in `select_ns` nanoseconds. Give the datasheet's tCEM, **less** the time for
    /// which your `SpiDevice` holds chip select without clocking.
    pub const fn aps6404(supply: Supply, clock_hz: u32, select_ns: u32) -> Self {
        let capacity = 8 << 20;
        let (fastest, crosses_pages) = match supply {
            Supply::Volts3 => (133 * MHZ, clock_hz <= 84 * MHZ),
            Supply::Volts1_8 => (144 * MHZ, false),
        };
        let fast_read = clock_hz > 33 * MHZ;
        let bytes = clock_hz as u64 * select_ns as u64 / (8 * 1_000_000_000);
        Self {
            kind: Kind::Psram,
            name: "APS6404",
            capacity,
            fast_read,
            page: if crosses_pages { capacity } else { PSRAM_PAGE },
            longest_burst: (bytes as u32).saturating_sub(HEADER as u32 + fast_read as u32),
            overclocked: clock_hz > fastest,
        }
    }

    /// No transaction carries more than `bytes` of data either: for a controller with a limit of
    /// its own, or to give other devices on the bus a turn.
    pub const fn longest_burst(mut self, bytes: u32) -> Self {
        if bytes < self.longest_burst {
            self.longest_burst = bytes;
        }
        self
    }

    pub(super) fn check(&self) -> Result<(), Fault> {
        let cause = match self {
            Self { overclocked: true, .. } => "the clock is faster than the chip allows",
            Self { longest_burst: 0, .. } => "no byte fits in a burst; try a faster clock",
            _ => return Ok(()),
        };
        Err(Fault::new(FaultKind::Unsupported, "this SPI timing").because(cause, 0))
    }

    /// How many of `len` bytes at `address` one transaction can carry.
    pub(super) fn burst(&self, address: u32, len: usize) -> usize {
        let rest_of_page = self.page - (address & (self.page - 1));
        len.min(rest_of_page.min(self.longest_burst) as usize)
    }
}
