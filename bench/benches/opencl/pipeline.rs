//! The pipeline example, beside the same work tuned by hand.
//!
//! The peer makes its queues and buffers once, and submits all of a frame's commands together with
//! one flush. It copies nothing where the example copies nothing. Both check every pixel.

use hetmem::Sharing;
use hetmem::opencl::opencl3::context::Context;
use hetmem::opencl::opencl3::event::Event;
use hetmem::opencl::opencl3::kernel::Kernel;
use hetmem::opencl::opencl3::memory::{Buffer, ClMem};
use hetmem::opencl::opencl3::svm::SvmVec;
use hetmem::opencl::opencl3::types::CL_NON_BLOCKING;
use hetmem_bench::{Target, is_timed, report};

use crate::camera::{self, HEIGHT, Rgba, WIDTH};
use crate::heat::{best_seconds, ready};
use crate::raw::{Pinned, Raw};
use crate::stream::{IN_FLIGHT, stream};
use crate::{Result, backend, greyscale, open};

const FRAMES: u32 = 30;
const ROUNDS: usize = 40;

pub fn compare() -> Result<()> {
    let pixels = if is_timed() { WIDTH * HEIGHT } else { WIDTH };
    println!("\n{FRAMES} frames of the pipeline example");
    for mirrored in [false, true] {
        let memory = open(mirrored)?;
        let (cl, sharing) = (backend(&memory)?, memory.alloc::<u8>(1)?.info()?.sharing);
        let kernel = greyscale::Kernel::build(cl)?;
        let mut slots = Vec::<Box<dyn Slot>>::new();
        for _ in 0..IN_FLIGHT {
            slots.push(match sharing {
                Sharing::Coherent => Box::new(Shared::new(cl.context(), pixels)?),
                _ => Box::new(Copied::new(cl.context(), pixels)?),
            });
        }
        let seconds = best_seconds(
            ROUNDS,
            [
                &mut ready(|| stream(&memory, &kernel, FRAMES, pixels)),
                &mut ready(|| stream_by_hand(&mut slots, &kernel.0)),
            ],
        )?;
        let [ours, theirs] = seconds.map(|seconds| f64::from(FRAMES) / seconds);
        let what = format!("  {sharing}: {ours:.0} frames/s over {theirs:.0}");
        report(&what, ours / theirs, Target::AtLeast(0.97));
    }
    Ok(())
}

fn stream_by_hand(slots: &mut [Box<dyn Slot + '_>], kernel: &Kernel) -> Result<()> {
    let mut done: [Option<(u32, Event)>; IN_FLIGHT] = Default::default();
    for frame in 0..FRAMES + IN_FLIGHT as u32 {
        let index = frame as usize % IN_FLIGHT;
        if let Some((earlier, event)) = done[index].take() {
            event.wait()?;
            camera::check(earlier, slots[index].grey())?;
        }
        if frame < FRAMES {
            done[index] = Some((frame, slots[index].submit(frame, kernel)?));
        }
    }
    Ok(())
}

/// The queue and the buffers of one frame in flight.
trait Slot {
    /// Captures a frame and starts all the work on it. The slot is left alone until the event.
    fn submit(&mut self, frame: u32, kernel: &Kernel) -> Result<Event>;
    fn grey(&self) -> &[u8];
}

/// In fine-grained SVM.
struct Shared<'a> {
    raw: Raw<'a>,
    colour: SvmVec<'a, Rgba>,
    grey: SvmVec<'a, u8>,
}

impl<'a> Shared<'a> {
    fn new(context: &'a Context, pixels: usize) -> Result<Self> {
        Ok(Self {
            raw: Raw::new(context)?,
            colour: SvmVec::allocate_zeroed(context, pixels)?,
            grey: SvmVec::allocate_zeroed(context, pixels)?,
        })
    }
}

impl Slot for Shared<'_> {
    fn submit(&mut self, frame: u32, kernel: &Kernel) -> Result<Event> {
        camera::capture(frame, &mut self.colour);
        let pointers = [self.colour.as_mut_ptr().cast(), self.grey.as_mut_ptr().cast()];
        for (index, pointer) in (0..).zip(pointers) {
            // SAFETY: both parameters take a pointer.
            unsafe { kernel.set_arg_svm_pointer(index, pointer) }?;
        }
        // SAFETY: both arguments have this many elements, which the host leaves alone.
        let done = unsafe { self.raw.launch(kernel, self.grey.len()) }?;
        self.raw.queue.flush()?;
        Ok(done)
    }

    fn grey(&self) -> &[u8] {
        &self.grey
    }
}

/// In pinned memory and on the device.
struct Copied<'a> {
    raw: Raw<'a>,
    colour: (Pinned<Rgba>, Buffer<Rgba>),
    grey: (Pinned<u8>, Buffer<u8>),
}

impl<'a> Copied<'a> {
    fn new(context: &'a Context, pixels: usize) -> Result<Self> {
        let raw = Raw::new(context)?;
        Ok(Self {
            colour: (raw.pinned(pixels)?, raw.buffer(pixels)?),
            grey: (raw.pinned(pixels)?, raw.buffer(pixels)?),
            raw,
        })
    }
}

impl Slot for Copied<'_> {
    fn submit(&mut self, frame: u32, kernel: &Kernel) -> Result<Event> {
        let Self { raw, colour: (colour, input), grey: (grey, output) } = self;
        camera::capture(frame, colour);
        // SAFETY: the host leaves the source alone until the queue has finished.
        unsafe { raw.queue.enqueue_write_buffer(input, CL_NON_BLOCKING, 0, colour, &[]) }?;
        for (index, object) in (0..).zip([input.get(), output.get()]) {
            // SAFETY: both parameters take a buffer.
            unsafe { kernel.set_arg(index, &object) }?;
        }
        // SAFETY: both arguments have this many elements.
        unsafe { raw.launch(kernel, grey.len()) }?;
        // SAFETY: the host leaves the target alone until the event.
        let done = unsafe { raw.queue.enqueue_read_buffer(output, CL_NON_BLOCKING, 0, grey, &[]) }?;
        raw.queue.flush()?;
        Ok(done)
    }

    fn grey(&self) -> &[u8] {
        &self.grey.0
    }
}
