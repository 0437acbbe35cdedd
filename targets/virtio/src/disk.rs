//! One virtio block device, on which each core can have a request in flight.
#![allow(unsafe_code)]

use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use hetmem::embedded::Wait;
use hetmem::{DeviceMut, DeviceRef};
use spin::mutex::SpinMutex;
use virtio_drivers::device::blk::{BlkReq, BlkResp, VirtIOBlk};
use virtio_drivers::transport::mmio::MmioTransport;
use virtio_drivers::{Error, Result};

use crate::board::{CORES, Patient};
use crate::hal::{Hetmem, Lane};
use crate::invert::Disk;
use crate::memory::Ram;

type Driver = VirtIOBlk<Hetmem, MmioTransport<'static>>;

/// The lock is held to submit a request and to collect it, and not while it runs.
pub struct VirtioDisk {
    driver: SpinMutex<Option<Driver>>,
    requests: AtomicUsize,
}

impl VirtioDisk {
    pub const fn new() -> Self {
        Self { driver: SpinMutex::new(None), requests: AtomicUsize::new(0) }
    }

    /// Starts the device, and says how many sectors it has.
    pub fn open(&self, transport: MmioTransport<'static>) -> Result<u64> {
        Ok(self.driver.lock().insert(Driver::new(transport)?).capacity())
    }

    /// Flushes the device, resets it, and frees its rings. No request may be in flight.
    pub fn close(&self) -> Result {
        self.driver.lock().take().ok_or(Error::NotReady)?.flush()
    }

    /// How many reads and writes have been submitted.
    pub fn requests(&self) -> usize {
        self.requests.load(SeqCst)
    }

    fn with<R>(&self, call: impl FnOnce(&mut Driver) -> Result<R>) -> Result<R> {
        call(self.driver.lock().as_mut().ok_or(Error::NotReady)?)
    }

    /// Waits until the request `token` is the next to collect.
    fn await_turn(&self, token: u16) {
        // The first request is held until every core has one, so that a run which passes has
        // had them all in flight at once.
        self.requests.fetch_add(1, SeqCst);
        Patient.until(&|| self.requests() >= CORES);
        assert!(self.requests() >= CORES, "the other core submitted no request");

        let is_next = || self.with(|driver| Ok(driver.peek_used())) == Ok(Some(token));
        Patient.until(&is_next);
        // Returning would give back buffers that the device may yet write.
        assert!(is_next(), "the device did not answer");
    }
}

impl Disk<Ram> for VirtioDisk {
    type Error = Error;

    fn read(&self, sector: usize, mut data: DeviceMut<'_, u8, Ram>) -> Result {
        let (mut request, mut response) = (BlkReq::default(), BlkResp::default());
        Lane::of_this_core().shares.lock().admit(&data);
        // SAFETY: the driver only shares the slice, which is admitted and so is not copied.
        let data = unsafe { data.as_mut_slice() }.ok_or(Error::DmaError)?;
        // SAFETY: nothing touches the three buffers until the request is collected below.
        let token = self.with(|driver| unsafe {
            driver.read_blocks_nb(sector, &mut request, data, &mut response)
        })?;
        self.await_turn(token);
        // SAFETY: these are the buffers of that request.
        self.with(|driver| unsafe {
            driver.complete_read_blocks(token, &request, data, &mut response)
        })
    }

    fn write(&self, sector: usize, data: DeviceRef<'_, u8, Ram>) -> Result {
        let (mut request, mut response) = (BlkReq::default(), BlkResp::default());
        Lane::of_this_core().shares.lock().admit(&data);
        // SAFETY: the driver only shares the slice, which is admitted and so is not copied.
        let data = unsafe { data.as_slice() }.ok_or(Error::DmaError)?;
        // SAFETY: nothing touches the three buffers until the request is collected below.
        let token = self.with(|driver| unsafe {
            driver.write_blocks_nb(sector, &mut request, data, &mut response)
        })?;
        self.await_turn(token);
        // SAFETY: these are the buffers of that request.
        self.with(|driver| unsafe {
            driver.complete_write_blocks(token, &request, data, &mut response)
        })
    }
}
