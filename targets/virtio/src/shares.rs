//! Sharing the slices of one request with a device that does not see the cache.
//!
//! A driver shares whatever it likes, such as a one-byte status on its stack. Invalidating that in
//! place would drop the writes to its neighbours in the cache line, and their eviction would
//! overwrite the device's byte. So a slice is bounced through a buffer, which has whole lines to
//! itself, unless it is known to be under a device guard already.
#![allow(unsafe_code)]

use core::ptr::NonNull;

use hetmem::backend::Place;
use hetmem::{
    Contents, DeviceGuard, DmaSource, DmaTarget, Error, Handle, Options, Queue, Result, TableKind,
};

/// What the device does with a slice.
#[derive(Clone, Copy)]
pub enum Direction {
    DeviceReads,
    DeviceWrites,
}

/// The slices of one request.
pub struct Shares<H: Handle> {
    admitted: Option<(Place, usize)>,
    bounces: [Option<Bounce<H>>; 3],
    /// The bytes so far that needed no copy.
    pub in_place: usize,
    /// The bytes so far that did.
    pub bounced: usize,
}

enum Bounce<H: Handle> {
    Source(DmaSource<u8, H>),
    Target(DmaTarget<u8, H>),
}

impl<H: Handle> Bounce<H> {
    fn place(&self) -> Place {
        match self {
            Self::Source(guard) => guard.place(),
            Self::Target(guard) => guard.place(),
        }
    }
}

impl<H: Handle> Shares<H> {
    pub const fn new() -> Self {
        Self { admitted: None, bounces: [const { None }; 3], in_place: 0, bounced: 0 }
    }

    /// Says that the next request has the slice of this guard, which is to be shared as it is.
    pub fn admit<const WRITES: bool>(&mut self, guard: &DeviceGuard<'_, u8, H, WRITES>) {
        self.admitted = Some((guard.place(), guard.len()));
    }

    /// Where the device finds `bytes`, from now until they are unshared.
    ///
    /// # Safety
    ///
    /// `bytes` can be read.
    pub unsafe fn share(
        &mut self,
        bytes: NonNull<[u8]>,
        direction: Direction,
        queue: &Queue<H>,
    ) -> Result<Place> {
        let slice = (Some(bytes.cast()), bytes.len());
        if let Some((place, len)) = self.admitted.take_if(|(at, len)| (at.host, *len) == slice) {
            self.in_place += len;
            return Ok(place);
        }

        let slot = self.bounces.iter_mut().find(|slot| slot.is_none());
        let slot = slot.ok_or(Error::TableFull(TableKind::Buffers))?;
        let mut copy = queue.memory().alloc_with(bytes.len(), Options::plain().unspecified())?;
        // Copied in both directions, so that bytes which the device skips keep their values.
        // SAFETY: the caller's promise.
        copy.overwrite(..)?.copy_from_slice(unsafe { bytes.as_ref() });
        let bounce = match direction {
            Direction::DeviceReads => Bounce::Source(copy.into_dma_source(queue)?),
            Direction::DeviceWrites => Bounce::Target(copy.into_dma_target(Contents::Keep, queue)?),
        };
        self.bounced += bytes.len();
        Ok(slot.insert(bounce).place())
    }

    /// Frees the bounce at `address`, if there is one. If the device writes it, this waits for the
    /// queue and copies it back.
    ///
    /// # Safety
    ///
    /// `bytes` were shared at `address`. If the device writes them, so may this.
    pub unsafe fn unshare(&mut self, address: u64, mut bytes: NonNull<[u8]>) -> Result<()> {
        let here = |bounce: &mut Bounce<H>| bounce.place().address == Some(address);
        if let Some(Bounce::Target(guard)) = self.bounces.iter_mut().find_map(|at| at.take_if(here))
        {
            // SAFETY: the caller's promise.
            unsafe { bytes.as_mut() }.copy_from_slice(&guard.release().read(..)?);
        }
        Ok(())
    }
}
