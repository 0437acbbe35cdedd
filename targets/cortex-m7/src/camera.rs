//! A camera and its driver, both run by the interrupt, which must never wait.
#![allow(unsafe_code)]

use core::ptr;

use defmt::unwrap;
use hetmem::{Contents, Fence, Result};

use crate::frame::{self, FRAMES, Frame};
use crate::memory::{MEMORY, PIXELS, Queue};
use crate::tasks::CAPTURED;

/// How many pixels arrive in one step.
const BURST: usize = 64;
/// Now and then the first pixel takes this many steps, so that the filter catches up and must wait.
const LONG_EXPOSURE: u32 = 24;

pub struct Camera {
    queue: Queue,
    next: u32,
    capture: Option<Capture>,
}

/// The transfer under way.
struct Capture {
    number: u32,
    address: usize,
    /// Steps until the first pixel.
    exposure: u32,
    written: usize,
    fence: Fence,
}

impl Camera {
    pub fn new() -> Result<Self> {
        Ok(Self { queue: MEMORY.queue()?, next: 0, capture: None })
    }

    /// Allocates a frame and starts to fill it, if that is due. Says whether it did.
    ///
    /// The frame goes to the filter at once: its fence keeps the filter out until it is whole.
    pub fn start(&mut self) -> Result<bool> {
        if self.capture.is_some() || self.next == FRAMES || CAPTURED.is_full() {
            return Ok(false);
        }
        let number = self.next;
        let pixels = MEMORY.request::<u8>(frame::len(number), PIXELS).try_now()?;
        let target = pixels.try_into_dma_target(Contents::Discard, &self.queue)?;
        let address = unwrap!(target.address()) as usize;
        let exposure = if number.is_multiple_of(16) { LONG_EXPOSURE } else { 0 };
        let fence = target.fence()?;
        self.capture = Some(Capture { number, address, exposure, written: 0, fence });
        self.next += 1;
        unwrap!(CAPTURED.try_send(Frame { number, pixels: target.release() }).ok());
        Ok(true)
    }

    /// Plays the device: writes some pixels, and signals after the last.
    pub fn step(&mut self) {
        let Some(capture) = &mut self.capture else { return };
        if capture.exposure > 0 {
            capture.exposure -= 1;
            return;
        }
        let len = frame::len(capture.number);
        let end = len.min(capture.written + BURST);
        for index in capture.written..end {
            let pixel = ptr::with_exposed_provenance_mut::<u8>(capture.address + index);
            // SAFETY: the frame's bytes are the device's until its fence is signalled.
            unsafe { pixel.write_volatile(frame::pixel(capture.number, index)) };
        }
        capture.written = end;
        if end == len {
            // SAFETY: that was the last pixel of the queue's one transfer.
            unsafe { MEMORY.backend().signal(capture.fence) };
            self.capture = None;
        }
    }
}
