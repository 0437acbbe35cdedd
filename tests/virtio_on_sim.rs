//! The virtio firmware's own code, behind the cache that QEMU lacks.
#![allow(unsafe_code)]

#[path = "../targets/virtio/src/invert.rs"]
mod invert;
#[path = "../targets/virtio/src/shares.rs"]
mod shares;

use std::cell::RefCell;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex};

use hetmem::sim::{Access, KernelArgs, Omit, Profile, Sim};
use hetmem::{DeviceGuard, DeviceMut, DeviceRef, Memory, Queue};

use invert::{Disk, Failure, HALF, SECTOR_BYTES, invert};
use shares::{Direction, Shares};

const SEEDS: u64 = 8;
const HALF_BYTES: usize = HALF * SECTOR_BYTES;

const STATUS_OK: u8 = 0;
const STATUS_ERROR: u8 = 1;
const STATUS_UNSET: u8 = 0xFF;

/// How a request's sector reaches the device, and its status comes back.
#[derive(Clone, Copy, Debug)]
enum Framing {
    /// By DMA from the driver's stack, as in virtio.
    Shared,
    /// Not by DMA, so that only the data can go wrong.
    Registers,
}

#[derive(Clone)]
struct Image(Arc<Mutex<Vec<u8>>>);

impl Image {
    /// Moves a kernel's first argument to or from the image.
    fn transfer(&self, sector: usize, access: Access, args: &mut KernelArgs<'_>) -> u8 {
        let mut image = self.0.lock().unwrap();
        let rest = image.get_mut(sector.saturating_mul(SECTOR_BYTES)..).unwrap_or_default();
        let moved = match access {
            Access::Write => {
                let data = args.output::<u8>(0);
                rest.get(..data.len()).map(|stored| data.copy_from_slice(stored))
            }
            _ => {
                let data = args.input::<u8>(0);
                rest.get_mut(..data.len()).map(|stored| stored.copy_from_slice(data))
            }
        };
        moved.map_or(STATUS_ERROR, |()| STATUS_OK)
    }
}

/// Plays both virtio-drivers and the block device.
struct SimDisk {
    sim: Sim,
    queue: Queue,
    framing: Framing,
    image: Image,
    shares: RefCell<Shares<Memory>>,
}

impl SimDisk {
    fn new(sim: &Sim, framing: Framing, seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let image = (0..2 * HALF_BYTES).map(|_| rng.u8(..)).collect();
        Self {
            sim: sim.clone(),
            queue: Memory::new(sim.clone()).queue().unwrap(),
            framing,
            image: Image(Arc::new(Mutex::new(image))),
            shares: RefCell::new(Shares::new()),
        }
    }

    fn request<const WRITES: bool>(
        &self,
        sector: usize,
        data: DeviceGuard<'_, u8, Memory, WRITES>,
    ) -> Result<(), u8> {
        let access = if WRITES { Access::Write } else { Access::Read };
        let image = self.image.clone();
        let status = match self.framing {
            Framing::Shared => self.shared_request(sector, &data, access).unwrap(),
            Framing::Registers => {
                let device = move |args: &mut KernelArgs<'_>| {
                    assert_eq!(image.transfer(sector, access, args), STATUS_OK);
                };
                self.sim.launch(&[&data], device).map_or(STATUS_ERROR, |()| STATUS_OK)
            }
        };
        if status == STATUS_OK { Ok(()) } else { Err(status) }
    }

    /// Shares the data, a header and a status, starts the device, and unshares them.
    fn shared_request<const WRITES: bool>(
        &self,
        sector: usize,
        data: &DeviceGuard<'_, u8, Memory, WRITES>,
        access: Access,
    ) -> hetmem::Result<u8> {
        let (header, mut status) = ([0, sector as u64], [STATUS_UNSET]);
        let slices = [
            (NonNull::slice_from_raw_parts(data.place().host.unwrap(), data.len()), access),
            (NonNull::from(hetmem::bytemuck::bytes_of(&header)), Access::Read),
            (NonNull::from(&mut status[..]), Access::Write),
        ];

        let mut shares = self.shares.borrow_mut();
        shares.admit(data);
        let mut chain = Vec::new();
        for (bytes, access) in slices {
            let direction = match access {
                Access::Read => Direction::DeviceReads,
                _ => Direction::DeviceWrites,
            };
            // SAFETY: all three slices are alive.
            let place = unsafe { shares.share(bytes, direction, &self.queue) }?;
            chain.push((place.address.unwrap(), bytes.len() as u64, access));
        }

        let image = self.image.clone();
        let device = move |args: &mut KernelArgs<'_>| {
            let sector = usize::try_from(args.input::<u64>(1)[1]).unwrap_or(usize::MAX);
            args.output::<u8>(2)[0] = image.transfer(sector, access, args);
        };
        // SAFETY: each range is under a guard on this queue.
        unsafe { self.sim.launch_raw(self.queue.id(), &chain, device) }?;

        for ((bytes, _), (address, ..)) in slices.into_iter().zip(chain) {
            // SAFETY: they were shared there, and the only bounce that is written is the status.
            unsafe { shares.unshare(address, bytes) }?;
        }
        Ok(status[0])
    }

    /// Runs the firmware's job, and says whether the image is then as it should be.
    fn run(&self, pass: usize) -> Result<bool, Failure<u8>> {
        let source = self.image.0.lock().unwrap()[..HALF_BYTES].to_vec();
        invert(self, &self.queue, 0..HALF, pass)?;
        let expected = source.iter().copied().chain(source.iter().map(|byte| !byte));
        Ok(self.image.0.lock().unwrap().iter().copied().eq(expected))
    }
}

impl Disk<Memory> for SimDisk {
    type Error = u8;

    fn read(&self, sector: usize, data: DeviceMut<'_, u8>) -> Result<(), u8> {
        self.request(sector, data)
    }

    fn write(&self, sector: usize, data: DeviceRef<'_, u8>) -> Result<(), u8> {
        self.request(sector, data)
    }
}

fn disks() -> impl Iterator<Item = (SimDisk, u64)> {
    [Framing::Shared, Framing::Registers].into_iter().flat_map(|framing| {
        (0..SEEDS).map(move |seed| {
            (SimDisk::new(&Sim::new(Profile::Noncoherent, seed), framing, seed), seed)
        })
    })
}

fn assert_noticed(step: Omit) {
    for (disk, seed) in disks() {
        // SAFETY: leaving out cache maintenance asks nothing of the caller.
        unsafe { disk.sim.omit(step) };
        let outcome = disk.run(seed as usize);
        assert!(
            matches!(outcome, Err(Failure::Disk(_) | Failure::Mismatch { .. })),
            "{:?} with seed {seed} and no {step:?} gave {outcome:?}",
            disk.framing,
        );
    }
}

#[test]
fn the_image_is_right_behind_a_cache() -> hetmem::Result<()> {
    for (disk, seed) in disks() {
        assert_eq!(disk.run(seed as usize), Ok(true), "{:?} with seed {seed}", disk.framing);
        assert_eq!(disk.sim.misuses(), []);

        let memory = disk.queue.memory();
        memory.finish().wait()?;
        memory.reclaim()?;
        memory.validate()?;
        let usage = memory.stats().device;
        assert_eq!((usage.used, usage.pending), (0, 0));
    }
    Ok(())
}

#[test]
fn only_headers_and_statuses_are_bounced() {
    let disk = SimDisk::new(&Sim::new(Profile::Noncoherent, 0), Framing::Shared, 0);
    assert_eq!(disk.run(0), Ok(true));
    let (shares, requests) = (disk.shares.borrow(), disk.sim.counters().kernels as usize);
    assert_eq!((shares.in_place, shares.bounced), (3 * HALF_BYTES, (16 + 1) * requests));
}

#[test]
fn a_missing_invalidate_is_noticed() {
    assert_noticed(Omit::Invalidate);
}

#[test]
fn a_missing_clean_is_noticed() {
    assert_noticed(Omit::Clean);
}
