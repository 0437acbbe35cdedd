//! The commands on the wire, and what a failure of each leaves behind.

use embedded_hal::delay::DelayNs;
use embedded_hal::spi::{Error, ErrorKind, Operation, SpiDevice};
use hetmem_core::backend::{Fault, FaultKind};

use super::chip::{Chip, HEADER, Kind};

const WRITE: u8 = 0x02;
const READ: u8 = 0x03;
const FAST_READ: u8 = 0x0B;
const WRITE_MODE: u8 = 0x01;
const SEQUENTIAL: u8 = 0x40;
const RESET_ENABLE: u8 = 0x66;
const RESET: u8 = 0x99;

const POWER_UP_US: u32 = 150;
const RESET_US: u32 = 1;

/// The longest pattern of a fill.
pub const PATTERN: usize = 16;
/// The stack that a fill or a copy within the chip goes through.
const BOUNCE: usize = 128;

/// One operation's use of the bus.
pub struct Link<'a, S> {
    chip: &'a Chip,
    spi: &'a mut S,
    /// Whether the chip's contents may have changed, so that a failure cannot be taken back.
    wrote: bool,
}

impl<'a, S: SpiDevice> Link<'a, S> {
    pub fn new(chip: &'a Chip, spi: &'a mut S) -> Self {
        Self { chip, spi, wrote: false }
    }

    /// Puts the chip in the mode where bursts run on, and checks that it answers.
    pub fn start(&mut self, delay: &mut impl DelayNs) -> Result<(), Fault> {
        // The chip holds nothing yet, so there is nothing to lose.
        let answers = self.reset(delay).and_then(|()| self.probe()).map_err(|fault| {
            Fault::new(FaultKind::Failed, "starting the SPI RAM").because(fault.cause, 0)
        })?;
        let absent = Fault::new(FaultKind::Absent, "the SPI RAM");
        answers.then_some(()).ok_or(absent.because("it does not give back what was written", 0))
    }

    fn reset(&mut self, delay: &mut impl DelayNs) -> Result<(), Fault> {
        match self.chip.kind {
            Kind::Sram => self.transact(&mut [Operation::Write(&[WRITE_MODE, SEQUENTIAL])]),
            Kind::Psram => {
                delay.delay_us(POWER_UP_US);
                self.transact(&mut [Operation::Write(&[RESET_ENABLE])])?;
                self.transact(&mut [Operation::Write(&[RESET])])?;
                delay.delay_us(RESET_US);
                Ok(())
            }
        }
    }

    /// Writes across the boundary where the other modes wrap, and reads each side back alone.
    fn probe(&mut self) -> Result<bool, Fault> {
        const ADDRESS: u32 = 31;
        // Two rounds, since the bytes may be left from an earlier start.
        for sent in [[0xA5, 0x3C], [0x5A, 0xC3]] {
            let mut got = [0; 2];
            self.write(ADDRESS, &sent)?;
            self.read(ADDRESS, &mut got[..1])?;
            self.read(ADDRESS + 1, &mut got[1..])?;
            if got != sent {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn read(&mut self, mut from: u32, mut out: &mut [u8]) -> Result<(), Fault> {
        let command = if self.chip.fast_read { FAST_READ } else { READ };
        let header_len = HEADER + usize::from(self.chip.fast_read);
        while !out.is_empty() {
            let (burst, rest) = out.split_at_mut(self.chip.burst(from, out.len()));
            let header = &header(command, from)[..header_len];
            self.transact(&mut [Operation::Write(header), Operation::Read(burst)])?;
            (from, out) = (from + burst.len() as u32, rest);
        }
        Ok(())
    }

    pub fn write(&mut self, mut to: u32, mut bytes: &[u8]) -> Result<(), Fault> {
        self.wrote = true;
        while !bytes.is_empty() {
            let (burst, rest) = bytes.split_at(self.chip.burst(to, bytes.len()));
            let header = &header(WRITE, to)[..HEADER];
            self.transact(&mut [Operation::Write(header), Operation::Write(burst)])?;
            (to, bytes) = (to + burst.len() as u32, rest);
        }
        Ok(())
    }

    /// The pattern's length is a power of two, at most [`PATTERN`].
    pub fn fill(&mut self, to: u32, len: usize, pattern: &[u8]) -> Result<(), Fault> {
        let mut tile = [0; BOUNCE];
        tile.iter_mut().zip(pattern.iter().cycle()).for_each(|(out, byte)| *out = *byte);
        let mut done = 0;
        while done < len {
            let (to, tile) = (to + done as u32, &tile[done % PATTERN..]);
            let burst = self.chip.burst(to, tile.len().min(len - done));
            self.write(to, &tile[..burst])?;
            done += burst;
        }
        Ok(())
    }

    /// The ranges do not overlap.
    pub fn copy(&mut self, to: u32, from: u32, len: usize) -> Result<(), Fault> {
        let (mut bounce, mut done) = ([0; BOUNCE], 0);
        while done < len {
            let (to, from) = (to + done as u32, from + done as u32);
            let burst = self.chip.burst(to, self.chip.burst(from, BOUNCE.min(len - done)));
            self.read(from, &mut bounce[..burst])?;
            self.write(to, &bounce[..burst])?;
            done += burst;
        }
        Ok(())
    }

    fn transact(&mut self, operations: &mut [Operation<'_, u8>]) -> Result<(), Fault> {
        self.spi.transaction(operations).map_err(|error| {
            let error = error.kind();
            // A chip that may still be selected stops refreshing, and misses the next command.
            let lost = self.wrote || error == ErrorKind::ChipSelectFault;
            let kind = if lost { FaultKind::Lost } else { FaultKind::Failed };
            Fault::new(kind, "an SPI transfer").because(cause(error), 0)
        })
    }
}

/// A command, its address, and a dummy byte for those that need one.
fn header(command: u8, address: u32) -> [u8; HEADER + 1] {
    let [_, high, middle, low] = address.to_be_bytes();
    [command, high, middle, low, 0]
}

fn cause(error: ErrorKind) -> &'static str {
    match error {
        ErrorKind::Overrun => "overrun",
        ErrorKind::ModeFault => "mode fault",
        ErrorKind::FrameFormat => "frame format error",
        ErrorKind::ChipSelectFault => "chip select fault",
        _ => "bus error",
    }
}
