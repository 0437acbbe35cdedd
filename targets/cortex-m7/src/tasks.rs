//! The tasks between the camera and the transmitter.

use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use core::task::Poll;

use defmt::unwrap;
use embassy_sync::blocking_mutex::raw::CriticalSectionRawMutex;
use embassy_sync::channel::Channel;
use embassy_sync::signal::Signal;
use hetmem::{Error, Operation, Options, Pending, Pod, Result};

use crate::frame::{self, Frame, Packet};
use crate::memory::{Buffer, DESCRIPTORS, MEMORY, PIXELS};

pub static CAPTURED: Channel<CriticalSectionRawMutex, Frame, 2> = Channel::new();
static FILTERED: Channel<CriticalSectionRawMutex, Frame, 2> = Channel::new();
pub static PACKED: Channel<CriticalSectionRawMutex, Packet, 2> = Channel::new();

/// Says that a device has got further. A signal wakes one task, so each has its own.
type Progress = Signal<CriticalSectionRawMutex, ()>;
static FILTER_PROGRESS: Progress = Signal::new();
static PACK_PROGRESS: Progress = Signal::new();

// These two only show that the run met the cases that it is about.
static ALLOCATING: AtomicBool = AtomicBool::new(false);
static WAITS: AtomicU32 = AtomicU32::new(0);

#[embassy_executor::task]
pub async fn filter() {
    loop {
        let captured = CAPTURED.receive().await;
        FILTERED.send(unwrap!(filter_frame(captured).await)).await;
    }
}

async fn filter_frame(captured: Frame) -> Result<Frame> {
    let mut pixels = allocate(captured.pixels.len(), PIXELS, &FILTER_PROGRESS).await?;
    // The camera may still be writing. This waits for its fence, then invalidates the lines.
    let input = finished(captured.pixels.map(..), &FILTER_PROGRESS).await?;
    for (output, &input) in pixels.overwrite(..)?.iter_mut().zip(input.iter()) {
        *output = frame::filtered(input);
    }
    Ok(Frame { number: captured.number, pixels })
}

#[embassy_executor::task]
pub async fn pack() {
    loop {
        let filtered = FILTERED.receive().await;
        PACKED.send(unwrap!(pack_frame(filtered).await)).await;
    }
}

async fn pack_frame(Frame { number, pixels }: Frame) -> Result<Packet> {
    let address = unwrap!(pixels.info()?.address);
    let mut descriptor = allocate(1, DESCRIPTORS, &PACK_PROGRESS).await?;
    descriptor.write(..)?[0] = [number, address as u32, pixels.len() as u32];
    Ok(Packet { descriptor, pixels })
}

/// Lets the other tasks run until `pending` is done.
async fn finished<O: Operation>(mut pending: Pending<O>, progress: &Progress) -> Result<O::Output> {
    loop {
        if let Poll::Ready(result) = pending.poll() {
            return result;
        }
        WAITS.fetch_add(1, SeqCst);
        progress.wait().await;
    }
}

/// Lets the other tasks run until there is room, which the transmitter makes sooner or later.
async fn allocate<T: Pod>(len: usize, options: Options, progress: &Progress) -> Result<Buffer<T>> {
    loop {
        ALLOCATING.store(true, SeqCst);
        let attempt = MEMORY.request(len, options).poll();
        ALLOCATING.store(false, SeqCst);
        match attempt {
            Poll::Pending | Poll::Ready(Err(Error::OutOfMemory(_))) => progress.wait().await,
            Poll::Ready(result) => return result,
        }
    }
}

/// Tells the tasks that a fence has been signalled.
pub fn notify() {
    FILTER_PROGRESS.signal(());
    PACK_PROGRESS.signal(());
}

/// Whether a task is in the middle of an allocation.
pub fn is_allocating() -> bool {
    ALLOCATING.load(SeqCst)
}

/// How often a task has slept for a fence.
pub fn waits() -> u32 {
    WAITS.load(SeqCst)
}
