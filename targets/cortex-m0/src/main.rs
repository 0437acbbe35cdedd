//! hetmem on a Cortex-M0: 16 KiB of RAM and no compare-and-swap. There is no allocator either, so
//! any use of the heap fails to link.
//!
//! ```text
//! cargo run --release --target thumbv6m-none-eabi    # under QEMU; exits with 0 if all is well
//! ```
//!
//! Its output includes a trace, so `hetmem report` reads it as it stands.
#![no_std]
#![no_main]

mod clock;
mod dma;
mod memory;
mod ram;

use core::array;

use cortex_m_rt::{entry, exception};
use hetmem::backend::FaultKind;
use hetmem::{Buffer, Contents, Error, Handle, Memory, ReceiveRing, Result};
use semihosting::{println, process};

use dma::Dma;
use memory::{MEMORY, TIMEOUT_MICROS, TRACE, signal_when_done};

#[entry]
fn main() -> ! {
    let core = cortex_m::Peripherals::take().unwrap();
    let dma = Dma::take().unwrap();
    clock::start(core.SYST);
    report("recording", MEMORY.start_recording(&TRACE));

    report("borrowed guards, &Manager", borrowed_guards(&MEMORY, dma));
    report("borrowed guards, Memory", borrowed_guards(Memory::from(&MEMORY), dma));
    report("owned guards", owned_guards(dma));
    report("receive ring", receive_ring(dma));
    report("timeout", timeout());
    report("out of memory", out_of_memory());
    report("no leak", no_leak());

    let ram = ram::measure();
    println!("{ram}");
    assert!(ram.fits(), "the stack came too close to the statics");
    println!("cortex-m0: passed");
    process::exit(0)
}

/// The timer plays the DMA engine, and then that engine's interrupt.
#[exception]
fn SysTick() {
    clock::tick();
    if dma::step() {
        memory::transfer_done();
    }
}

fn report(name: &str, result: Result<()>) {
    TRACE.drain().for_each(|event| println!("{event}"));
    match result {
        Ok(()) => println!("{name}: ok"),
        Err(error) => panic!("{name}: {error}"),
    }
}

fn samples() -> [u16; 64] {
    array::from_fn(|index| 1000 + 3 * index as u16)
}

/// Nothing here names a backend, a lock or a table size.
#[allow(unsafe_code)]
fn borrowed_guards<H: Handle>(memory: H, dma: &mut Dma) -> Result<()> {
    let (queue, samples) = (memory.queue()?, samples());
    let mut source: Buffer<u16, H> = memory.alloc(samples.len())?;
    let mut target: Buffer<u16, H> = memory.alloc(samples.len())?;
    source.write(..)?.copy_from_slice(&samples);
    {
        let (from, to) = (source.device(.., &queue)?, target.device_overwrite(.., &queue)?);
        let addresses = from.address().zip(to.address());
        let (from, to) = addresses.ok_or(Error::Invalid("DMA needs bus addresses"))?;
        signal_when_done(queue.fence()?);
        // SAFETY: the guards give both ranges to the device until the fence is signalled.
        unsafe { dma.start_copy(from as usize, to as usize, samples.len()) };
    }
    // This waits for the interrupt.
    assert_eq!(*target.read(..)?, samples);
    Ok(())
}

/// A driver that takes `embedded-dma` buffers needs no `unsafe` of its caller.
fn owned_guards(dma: &mut Dma) -> Result<()> {
    let (queue, samples) = (MEMORY.queue()?, samples());
    let mut source = MEMORY.alloc::<u16>(samples.len())?;
    source.write(..)?.copy_from_slice(&samples);
    let source = source.into_dma_source(&queue)?;
    let target = MEMORY.alloc::<u16>(samples.len())?.into_dma_target(Contents::Discard, &queue)?;

    signal_when_done(target.fence()?);
    let (_, target) = dma.copy(source, target).wait();
    assert_eq!(*target.release().read(..)?, samples);
    Ok(())
}

/// Follows a sampler for many laps, falls behind it, and catches up.
#[allow(unsafe_code)]
fn receive_ring(dma: &mut Dma) -> Result<()> {
    const LAP: usize = 96;
    let queue = MEMORY.queue()?;
    let mut ring = ReceiveRing::new(MEMORY.alloc::<u16>(LAP)?, &queue)?;
    let address = ring.address().ok_or(Error::Invalid("DMA needs bus addresses"))?;
    // SAFETY: the ring's buffer is the device's until the signal below, which follows the stop.
    unsafe { dma.start_sampling(address as usize, LAP) };

    follow(&mut ring, dma, 0, 1000)?;
    let lapped = dma.position() + LAP as u64;
    while dma.position() < lapped {}
    let overrun = ring.read(&mut [0], || dma.position());
    let Err(Error::Overrun { lost }) = overrun else { panic!("no overrun: {overrun:?}") };
    follow(&mut ring, dma, 1000 + lost as usize, 1000)?;

    dma.stop();
    // SAFETY: the engine has stopped.
    unsafe { MEMORY.backend().signal_all(queue.id()) };
    Ok(())
}

/// Checks that the ring's next `count` samples are those from `first` on.
fn follow<H: Handle>(
    ring: &mut ReceiveRing<u16, H>,
    dma: &Dma,
    first: usize,
    count: usize,
) -> Result<()> {
    let (mut chunk, mut next, end) = ([0; 20], first, first + count);
    while next < end {
        let wanted = chunk.len().min(end - next);
        let read = ring.read(&mut chunk[..wanted], || dma.position())?;
        for &sample in &chunk[..read] {
            assert_eq!(sample, dma::sample(next));
            next += 1;
        }
    }
    Ok(())
}

/// Waits for a transfer that never starts, and loses nothing by it.
#[allow(unsafe_code)]
fn timeout() -> Result<()> {
    let (queue, samples) = (MEMORY.queue()?, samples());
    let mut buffer = MEMORY.alloc::<u16>(samples.len())?;
    buffer.write(..)?.copy_from_slice(&samples);
    let fence = buffer.device_mut(.., &queue)?.finish()?;

    let start = clock::micros();
    let error = buffer.read(..).err();
    assert!(matches!(error, Some(Error::Backend(fault)) if fault.kind == FaultKind::Timeout));
    assert!(clock::micros() - start >= TIMEOUT_MICROS, "the wait gave up early");

    // An aborted transfer is signalled like any other.
    // SAFETY: this one never started.
    unsafe { MEMORY.backend().signal(fence) };
    assert_eq!(*buffer.read(..)?, samples);
    Ok(())
}

/// There are enough bytes for a frame, but not in one piece.
fn out_of_memory() -> Result<()> {
    let (before, audio) = (MEMORY.alloc::<u8>(2000)?, MEMORY.alloc::<u8>(2000)?);
    audio.label("audio in");
    drop(before);
    let refusal = MEMORY.alloc::<u8>(2048).err();
    assert!(matches!(refusal, Some(Error::OutOfMemory(_))));
    Ok(())
}

fn no_leak() -> Result<()> {
    MEMORY.reclaim()?;
    let stats = MEMORY.stats();
    assert_eq!((stats.device.used, stats.device.pending), (0, 0));
    assert_eq!(stats.frees, stats.allocations);
    MEMORY.validate()
}
