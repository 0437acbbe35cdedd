//! The firmware's job, on any memory and any disk: copy sectors with their bits inverted.

use core::fmt;
use core::ops::Range;

use hetmem::{DeviceMut, DeviceRef, Handle, Options, Queue};

pub const SECTOR_BYTES: usize = 512;

/// The sectors in each half of the disk. The first half is the source, and the second the copy.
pub const HALF: usize = 128;

/// The sectors in successive transfers.
const SIZES: [usize; 9] = [1, 8, 3, 16, 2, 5, 13, 1, 7];

/// A block device that moves guarded ranges by DMA.
pub trait Disk<H: Handle> {
    type Error;

    fn read(&self, sector: usize, data: DeviceMut<'_, u8, H>) -> Result<(), Self::Error>;
    fn write(&self, sector: usize, data: DeviceRef<'_, u8, H>) -> Result<(), Self::Error>;
}

/// Inverts `sectors` into the second half of the disk, and reads them back. Each `pass` cuts them
/// into different transfers.
pub fn invert<H: Handle, D: Disk<H>>(
    disk: &D,
    queue: &Queue<H>,
    mut sectors: Range<usize>,
    pass: usize,
) -> Result<(), Failure<D::Error>> {
    for &size in SIZES.iter().cycle().skip(pass) {
        if sectors.is_empty() {
            break;
        }
        let count = size.min(sectors.len());
        invert_run(disk, queue, sectors.start, count * SECTOR_BYTES)?;
        sectors.start += count;
    }
    Ok(())
}

/// There is no cache call here: each change of hands cleans or invalidates as it needs to.
fn invert_run<H: Handle, D: Disk<H>>(
    disk: &D,
    queue: &Queue<H>,
    sector: usize,
    len: usize,
) -> Result<(), Failure<D::Error>> {
    let (memory, copy) = (queue.memory(), HALF + sector);

    let mut data = memory.alloc_with::<u8>(len, Options::plain().unspecified())?;
    disk.read(sector, data.device_overwrite(.., queue)?).map_err(Failure::Disk)?;
    data.write(..)?.iter_mut().for_each(|byte| *byte = !*byte);
    disk.write(copy, data.device(.., queue)?).map_err(Failure::Disk)?;

    // It starts as zeros, so a reused block cannot pass for what the disk holds.
    let mut written = memory.alloc::<u8>(len)?;
    disk.read(copy, written.device_mut(.., queue)?).map_err(Failure::Disk)?;
    let same = *written.read(..)? == *data.read(..)?;
    same.then_some(()).ok_or(Failure::Mismatch { sector: copy })
}

/// Why the job stopped.
#[derive(Debug, PartialEq, Eq)]
pub enum Failure<E> {
    Memory(hetmem::Error),
    Disk(E),
    Mismatch { sector: usize },
}

impl<E> From<hetmem::Error> for Failure<E> {
    fn from(error: hetmem::Error) -> Self {
        Self::Memory(error)
    }
}

impl<E: fmt::Display> fmt::Display for Failure<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Memory(error) => write!(f, "memory: {error}"),
            Self::Disk(error) => write!(f, "disk: {error}"),
            Self::Mismatch { sector } => {
                write!(f, "the transfer at sector {sector} did not read back as it was written")
            }
        }
    }
}
