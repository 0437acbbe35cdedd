//! Kernels, which report what they see. A launch gives nothing if the device is lost.
#![allow(unsafe_code)]

use std::marker::PhantomData;

use hetmem::backend::{FaultKind, QueueId};
use hetmem::sim::{Access, KernelArgs};
use hetmem::{DeviceGuard, Error, Handle};

use super::judge::Judge;
use super::model::{Byte, Spot, known};

/// A range that a guard holds open, and where it is in the model.
#[derive(Clone, Copy)]
pub struct Argument<'a> {
    queue: QueueId,
    address: u64,
    spot: Spot,
    guard: PhantomData<&'a ()>,
}

impl<'a> Argument<'a> {
    pub fn of<H: Handle, const WRITES: bool>(
        guard: &'a DeviceGuard<'_, u8, H, WRITES>,
        spot: Spot,
    ) -> Self {
        let is_whole = guard.byte_len() == spot.len as u64 && guard.is_empty() == (spot.len == 0);
        ensure!(is_whole, "{guard:?} is not {spot:?}");
        Self {
            queue: guard.queue_id(),
            address: guard.address().unwrap_or(0),
            spot,
            guard: PhantomData,
        }
    }
}

impl Judge {
    /// Runs a kernel that reads its arguments, which are on one queue, and then writes `new` to the
    /// start of the first, whose guard allows that.
    pub fn launch(&mut self, arguments: &[Argument<'_>], new: Option<Vec<u8>>) {
        let expected =
            Vec::from_iter(arguments.iter().map(|argument| self.bytes(argument.spot).to_vec()));
        let mut ranges = Vec::from_iter(
            arguments
                .iter()
                .map(|argument| (argument.address, argument.spot.len as u64, Access::Read)),
        );
        if new.is_some() {
            ranges[0].2 = Access::Write;
        }
        let (sightings, written) =
            (self.sightings.clone(), known(new.as_deref().unwrap_or_default()));
        let kernel = move |args: &mut KernelArgs<'_>| {
            for (index, expected) in expected.into_iter().enumerate() {
                let seen = match &new {
                    Some(new) if index == 0 => {
                        let output = args.output::<u8>(0);
                        let old = output.to_vec();
                        output[..new.len()].copy_from_slice(new);
                        old
                    }
                    _ => args.input::<u8>(index).to_vec(),
                };
                sightings.lock().unwrap().push((expected, seen));
            }
        };
        // SAFETY: each range is open on the queue, so the fence that closes it follows the kernel.
        match unsafe { self.sim().launch_raw(arguments[0].queue, &ranges, kernel) } {
            // A launch is the program's own call, so the memory learns nothing from it.
            Err(error) => {
                let is_lost =
                    matches!(error, Error::Backend(fault) if fault.kind == FaultKind::Lost);
                ensure!(is_lost, "a launch failed: {error}");
            }
            Ok(()) => self.bytes(arguments[0].spot)[..written.len()].copy_from_slice(&written),
        }
    }

    /// Writes bytes that no guard holds.
    ///
    /// # Safety
    ///
    /// The host leaves the bytes alone until the kernel has finished.
    pub unsafe fn write_raw(&self, queue: QueueId, to: u64, new: Vec<u8>) -> Option<()> {
        let range = [(to, new.len() as u64, Access::Write)];
        // SAFETY: the caller's promise.
        let launched = unsafe {
            self.sim().launch_raw(queue, &range, move |args| args.output(0).copy_from_slice(&new))
        };
        launched.ok()
    }

    /// Reads them.
    ///
    /// # Safety
    ///
    /// As for [`write_raw`](Self::write_raw).
    pub unsafe fn read_raw(&self, queue: QueueId, from: u64, expected: Vec<Byte>) -> Option<()> {
        let (range, sightings) =
            ([(from, expected.len() as u64, Access::Read)], self.sightings.clone());
        // SAFETY: the caller's promise.
        let launched = unsafe {
            self.sim().launch_raw(queue, &range, move |args| {
                sightings.lock().unwrap().push((expected, args.input::<u8>(0).to_vec()))
            })
        };
        launched.ok()
    }

    /// Runs a kernel that has no arguments.
    pub fn signal(&self, queue: QueueId, signal: impl FnOnce() + Send + 'static) -> Option<()> {
        // SAFETY: it touches no memory.
        unsafe { self.sim().launch_raw(queue, &[], |_| signal()) }.ok()
    }
}
