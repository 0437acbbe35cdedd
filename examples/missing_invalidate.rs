//! Catches a missing cache invalidation in a driver with `cargo test`, and no board.
//!
//! The driver is generic over its memory and its peripheral. Firmware gives it a `Dram` and real
//! registers; the tests give it the simulator, whose cache goes stale as a Cortex-M7's does. The
//! faulty version passes on a desktop, under QEMU, and on a board until the cache is turned on.
//!
//! ```text
//! cargo test --example missing_invalidate
//! ```
#![allow(unsafe_code)]

use hetmem::sim::{Profile, Sim};
use hetmem::{Buffer, DeviceMut, Handle, Memory, Queue, Result};

const PACKET: [u8; 48] = *b"forty-eight bytes that arrived by DMA, not by us";

/// The part of a driver that touches hardware.
trait Uart {
    fn start_receiving<H: Handle>(&self, target: &DeviceMut<'_, u8, H>) -> Result<()>;
}

struct Driver<U, H: Handle> {
    uart: U,
    queue: Queue<H>,
    buffer: Buffer<u8, H>,
}

impl<U: Uart, H: Handle> Driver<U, H> {
    fn new(uart: U, memory: &H) -> Result<Self> {
        Ok(Self { uart, queue: memory.queue()?, buffer: memory.alloc(PACKET.len())? })
    }

    /// Right: `read` waits for the transfer, and then invalidates its lines.
    fn receive(&mut self) -> Result<Vec<u8>> {
        self.uart.start_receiving(&self.buffer.device_overwrite(.., &self.queue)?)?;
        Ok(self.buffer.read(..)?.to_vec())
    }

    /// Wrong: it waits, but reads through a pointer that it kept, so nothing invalidates.
    fn receive_through_kept_pointer(&mut self) -> Result<Vec<u8>> {
        let kept = std::ptr::from_ref::<[u8]>(&self.buffer.read(..)?);
        self.uart.start_receiving(&self.buffer.device_overwrite(.., &self.queue)?)?;
        self.queue.finish().wait()?;
        // SAFETY: the buffer is alive, and the transfer has finished.
        Ok(unsafe { &*kept }.to_vec())
    }
}

/// In tests, a closure plays the DMA engine.
impl Uart for Sim {
    fn start_receiving<H: Handle>(&self, target: &DeviceMut<'_, u8, H>) -> Result<()> {
        self.launch(&[target], |args| args.output::<u8>(0).copy_from_slice(&PACKET))
    }
}

type Receive = fn(&mut Driver<Sim, Memory>) -> Result<Vec<u8>>;

/// For how many of 20 seeds the packet arrives whole.
fn successes(profile: Profile, receive: Receive) -> Result<usize> {
    (0..20).try_fold(0, |count, seed| {
        let sim = Sim::new(profile, seed);
        let mut driver = Driver::new(sim.clone(), &Memory::new(sim.clone()))?;
        Ok(count + usize::from(receive(&mut driver)? == PACKET && sim.misuses().is_empty()))
    })
}

fn main() -> Result<()> {
    for profile in [Profile::Coherent, Profile::Noncoherent] {
        let right = successes(profile, Driver::receive)?;
        let wrong = successes(profile, Driver::receive_through_kept_pointer)?;
        println!("sim:{profile}: of 20 packets, `read` got {right} and the kept pointer {wrong}");
    }
    Ok(())
}

/// The test to copy. It fails if `receive` is replaced by the faulty version.
#[test]
fn the_driver_receives_whatever_the_cache_does() {
    assert_eq!(successes(Profile::Noncoherent, Driver::receive), Ok(20));
}

#[test]
fn only_the_noncoherent_profile_shows_the_fault() {
    assert_eq!(successes(Profile::Coherent, Driver::receive_through_kept_pointer), Ok(20));
    assert_eq!(successes(Profile::Noncoherent, Driver::receive_through_kept_pointer), Ok(0));
}
