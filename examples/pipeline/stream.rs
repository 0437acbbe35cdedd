//! The pipeline itself, which is the same on every device.

use std::collections::VecDeque;

use hetmem::{Buffer, Destination, DeviceMut, DeviceRef, Memory, Prefetcher};

use crate::Result;
use crate::camera::{self, Rgba};

pub const IN_FLIGHT: usize = 3;

/// A kernel that turns colour pixels grey.
pub trait Greyscale {
    /// Submits it to the queue that both guards are open on. They are of one length.
    fn launch(&self, colour: &DeviceRef<'_, Rgba>, grey: &mut DeviceMut<'_, u8>) -> Result<()>;
}

/// Sends frames from the host through the kernel and back, and checks every pixel.
pub fn stream(memory: &Memory, kernel: &dyn Greyscale, frames: u32, pixels: usize) -> Result<()> {
    let queues = (0..IN_FLIGHT).map(|_| memory.queue());
    let queues: Vec<_> = queues.collect::<hetmem::Result<_>>()?;
    let mut in_flight = VecDeque::new();

    for (frame, queue) in (0..frames).zip(queues.iter().cycle()) {
        // Once the pool is warm, allocating calls no driver.
        let mut colour = memory.alloc::<Rgba>(pixels)?;
        let mut grey = memory.alloc::<u8>(pixels)?;
        camera::capture(frame, &mut colour.overwrite(..)?);

        // The guards bring the device what it lacks, and fence the kernel when they are dropped.
        kernel.launch(&colour.device(.., queue)?, &mut grey.device_overwrite(.., queue)?)?;

        // Where the result has to come back, it sets off as soon as the kernel ends.
        Prefetcher::on(queue).prefetch(&grey, Destination::Host);
        in_flight.push_back((frame, grey));

        // The kernel may still be reading this. The pool will not reuse it until that is over.
        drop(colour);

        if in_flight.len() == IN_FLIGHT {
            in_flight.pop_front().map(collect).transpose()?;
        }
    }
    in_flight.into_iter().try_for_each(collect)
}

/// Reading waits for this frame alone, while the later ones carry on.
fn collect((frame, grey): (u32, Buffer<u8>)) -> Result<()> {
    camera::check(frame, &grey.read(..)?)
}
