//! Each chip as its pins see it, a byte at a time. Breaking one of its rules panics.

use std::sync::{Arc, Mutex, MutexGuard};

use embedded_hal::delay::DelayNs;
use embedded_hal::spi::{ErrorKind, ErrorType, Operation, SpiDevice};

pub const MHZ: u32 = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    /// A 23LC1024, with the value of its mode register.
    Sram { mode: u8 },
    /// An APS6404. Until it is reset, its bursts wrap at 32 bytes.
    Psram { low_voltage: bool, clock_hz: u32, tcem_ns: u32 },
    /// Nothing: the data line floats high.
    Missing,
}

/// The bus fails in the transaction after this many more, once some of its bytes have gone.
#[derive(Clone, Copy, Debug)]
pub struct Glitch {
    pub after: usize,
    pub bytes: usize,
    pub error: ErrorKind,
}

pub struct State {
    pub part: Part,
    pub cells: Vec<u8>,
    pub glitch: Option<Glitch>,
    pub transactions: usize,
    /// The most data bytes that one transaction has carried.
    pub longest_burst: usize,
    pub page_crossings: usize,
    now_ns: u64,
    ready_at_ns: u64,
    reset_enabled: bool,
    was_reset: bool,
    /// The current transaction: its command, its address, and the bytes clocked so far.
    command: u8,
    address: usize,
    clocked: usize,
}

/// A chip, its bus and the clock on the wall.
#[derive(Clone)]
pub struct Board(Arc<Mutex<State>>);

impl Board {
    pub fn new(part: Part) -> Self {
        let mut cells =
            vec![0; if matches!(part, Part::Psram { .. }) { 8 << 20 } else { 128 << 10 }];
        fastrand::Rng::with_seed(1).fill(&mut cells);
        Self(Arc::new(Mutex::new(State {
            part,
            cells,
            glitch: None,
            transactions: 0,
            longest_burst: 0,
            page_crossings: 0,
            now_ns: 0,
            ready_at_ns: 150_000,
            reset_enabled: false,
            was_reset: false,
            command: 0,
            address: 0,
            clocked: 0,
        })))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.try_lock().expect("one user has the bus at a time")
    }
}

impl State {
    fn exchange(&mut self, input: u8) -> u8 {
        let index = self.clocked;
        self.clocked += 1;
        match (&mut self.part, self.command, index) {
            (Part::Missing, ..) => {}
            (_, _, 0) => (self.command, self.address) = (input, 0),
            (Part::Sram { mode }, 0x01, 1) => *mode = input,
            (Part::Sram { mode }, 0x05, 1) => return *mode,
            (_, 0x02 | 0x03, 1..=3) | (Part::Psram { .. }, 0x0B, 1..=3) => {
                self.address = self.address << 8 | usize::from(input)
            }
            (Part::Psram { .. }, 0x0B, 4) => {}
            (Part::Psram { .. }, 0x0B, _) => {
                return self.cell(index - 5).map_or(0xFF, |cell| *cell);
            }
            (_, 0x03, _) => return self.cell(index - 4).map_or(0xFF, |cell| *cell),
            (_, 0x02, _) => _ = self.cell(index - 4).map(|cell| *cell = input),
            (part, command, _) => panic!("{part:?} has no byte {index} of command {command:#04x}"),
        }
        0xFF
    }

    /// The cell that the `nth` data byte of a burst belongs to.
    fn cell(&mut self, nth: usize) -> Option<&mut u8> {
        let wrap = match self.part {
            Part::Sram { mode: 0x40 } => self.cells.len(),
            Part::Sram { mode: 0x80 } => 32,
            Part::Sram { mode: 0x00 } if nth == 0 => 1,
            Part::Psram { .. } if !self.was_reset => 32,
            Part::Psram { low_voltage: true, .. } => 1024,
            Part::Psram { .. } => self.cells.len(),
            Part::Sram { .. } | Part::Missing => return None,
        };
        assert!(self.address < self.cells.len(), "an address beyond the chip");
        let address = self.address / wrap * wrap + (self.address + nth) % wrap;
        if let Part::Psram { clock_hz, .. } = self.part
            && nth > 0
            && address.is_multiple_of(1024)
        {
            assert!(wrap <= 1024 || clock_hz <= 84 * MHZ, "a page is crossed above 84 MHz");
            self.page_crossings += 1;
        }
        self.longest_burst = self.longest_burst.max(nth + 1);
        Some(&mut self.cells[address])
    }

    fn deselect(&mut self) {
        let bits = 8 * std::mem::take(&mut self.clocked) as u64;
        let Part::Psram { low_voltage, clock_hz, tcem_ns } = self.part else { return };
        assert!(self.now_ns >= self.ready_at_ns, "selected during power-up or a reset");
        assert!(clock_hz <= if low_voltage { 144 * MHZ } else { 133 * MHZ }, "overclocked");
        assert!(self.command != 0x03 || clock_hz <= 33 * MHZ, "a slow read above 33 MHz");
        let selected_ns = (bits * 1_000_000_000).div_ceil(clock_hz.into());
        assert!(selected_ns <= tcem_ns.into(), "selected for {selected_ns} ns, beyond tCEM");
        if self.reset_enabled && self.command == 0x99 {
            (self.was_reset, self.ready_at_ns) = (true, self.now_ns + 50);
        }
        self.reset_enabled = self.command == 0x66;
    }
}

impl ErrorType for Board {
    type Error = ErrorKind;
}

impl SpiDevice for Board {
    fn transaction(&mut self, operations: &mut [Operation<'_, u8>]) -> Result<(), ErrorKind> {
        let mut chip = self.state();
        chip.transactions += 1;
        let glitch = chip.glitch.take_if(|glitch| glitch.after == 0);
        chip.glitch.iter_mut().for_each(|later| later.after -= 1);
        let mut exchange = |byte| match glitch {
            Some(glitch) if chip.clocked >= glitch.bytes => 0xEE,
            _ => chip.exchange(byte),
        };
        for operation in operations {
            match operation {
                Operation::Write(bytes) => bytes.iter().for_each(|&byte| _ = exchange(byte)),
                Operation::Read(bytes) => bytes.fill_with(|| exchange(0)),
                other => panic!("the model has no {other:?}"),
            }
        }
        chip.deselect();
        glitch.map_or(Ok(()), |glitch| Err(glitch.error))
    }
}

impl DelayNs for Board {
    fn delay_ns(&mut self, ns: u32) {
        self.state().now_ns += u64::from(ns);
    }
}
