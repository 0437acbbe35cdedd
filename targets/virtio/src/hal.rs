//! All the memory that virtio-drivers asks for, from hetmem.
#![allow(unsafe_code)]

use core::ptr::{self, NonNull};

use hetmem::{Align, Contents, DmaTarget, Error, Options, Queue, Result, TableKind};
use spin::Once;
use spin::mutex::SpinMutex;
use virtio_drivers::{BufferDirection, Hal, PAGE_SIZE, PhysAddr};

use crate::board::{CORES, core_index};
use crate::memory::{Ram, UNCACHED, ram};
use crate::shares::{Direction, Shares};

/// What one core has with the device, which is one request at a time. Each core has a queue of its
/// own because a queue finishes in order, and the device need not.
pub struct Lane {
    pub queue: Queue<Ram>,
    pub shares: SpinMutex<Shares<Ram>>,
}

impl Lane {
    pub fn of_this_core() -> &'static Self {
        static LANES: [Once<Lane>; CORES] = [const { Once::new() }; CORES];
        LANES[core_index()].call_once(|| Self {
            queue: ram().queue().expect("there is a queue for each core"),
            shares: SpinMutex::new(Shares::new()),
        })
    }
}

/// The pages of the virtqueue. Both sides write them all the time, so no cache maintenance would
/// be safe: they are uncached, and stay under a guard for as long as the device has them.
struct Rings {
    queue: Once<Queue<Ram>>,
    pages: SpinMutex<[Option<DmaTarget<u8, Ram>>; 2]>,
}

static RINGS: Rings = Rings { queue: Once::new(), pages: SpinMutex::new([None, None]) };

impl Rings {
    fn allocate(&self, pages: usize) -> Result<(PhysAddr, NonNull<u8>)> {
        const PAGES: Options =
            Options::plain().in_heap(UNCACHED).align(Align::at_least(PAGE_SIZE as u64));
        let queue = self.queue.try_call_once(|| ram().queue())?;
        let mut slots = self.pages.lock();
        let slot = slots.iter_mut().find(|slot| slot.is_none());
        let slot = slot.ok_or(Error::TableFull(TableKind::Buffers))?;
        let zeros = ram().alloc_with(pages * PAGE_SIZE, PAGES)?;
        let place = slot.insert(zeros.into_dma_target(Contents::Keep, queue)?).place();
        Ok(place.address.zip(place.host).expect("both sides address shared RAM"))
    }

    /// # Safety
    ///
    /// The device has finished with all the rings.
    unsafe fn free(&self, address: PhysAddr) -> Option<DmaTarget<u8, Ram>> {
        // SAFETY: only the rings are open on this queue.
        unsafe { ram().backend().signal_all(self.queue.get()?.id()) };
        let here = |pages: &mut DmaTarget<u8, Ram>| pages.address() == Some(address);
        self.pages.lock().iter_mut().find_map(|slot| slot.take_if(here))
    }
}

pub struct Hetmem;

// SAFETY: pages are zeroed and aligned, and `RINGS` keeps them from any other use until they are
// freed. Registers are mapped to their own addresses.
unsafe impl Hal for Hetmem {
    fn dma_alloc(pages: usize, _: BufferDirection) -> (PhysAddr, NonNull<u8>) {
        // The driver takes address 0 for a failure.
        RINGS.allocate(pages).unwrap_or((0, NonNull::dangling()))
    }

    unsafe fn dma_dealloc(address: PhysAddr, _: NonNull<u8>, _pages: usize) -> i32 {
        // SAFETY: the driver frees its rings together, after it has reset the device.
        if unsafe { RINGS.free(address) }.is_some() { 0 } else { -1 }
    }

    unsafe fn mmio_phys_to_virt(address: PhysAddr, _size: usize) -> NonNull<u8> {
        NonNull::new(ptr::with_exposed_provenance_mut(address as usize)).expect("a register")
    }

    unsafe fn share(bytes: NonNull<[u8]>, direction: BufferDirection) -> PhysAddr {
        let direction = match direction {
            BufferDirection::DriverToDevice => Direction::DeviceReads,
            BufferDirection::DeviceToDriver | BufferDirection::Both => Direction::DeviceWrites,
        };
        let lane = Lane::of_this_core();
        // SAFETY: the driver promises a valid slice.
        let place = unsafe { lane.shares.lock().share(bytes, direction, &lane.queue) };
        place.expect("the trait has no way to refuse").address.expect("a bus address")
    }

    unsafe fn unshare(address: PhysAddr, bytes: NonNull<[u8]>, _: BufferDirection) {
        let lane = Lane::of_this_core();
        // SAFETY: the driver unshares a request when it finds it in the used ring, so this is
        // completion, and a core has one request at a time.
        unsafe { ram().backend().signal_all(lane.queue.id()) };
        // SAFETY: the driver promises what it shared, and borrows it uniquely if the device writes.
        unsafe { lane.shares.lock().unshare(address, bytes) }.expect("the request is complete");
    }
}
