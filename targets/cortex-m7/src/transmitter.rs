//! A transmitter and its driver, both run by the interrupt. It checks each pixel that it sends.
#![allow(unsafe_code)]

use core::ptr;

use defmt::{assert_eq, unwrap};
use hetmem::{Fence, Result};

use crate::frame::{self, Packet};
use crate::memory::{MEMORY, Queue};
use crate::tasks::{self, PACKED};

/// How many pixels leave in one step.
const BURST: usize = 64;
/// Now and then the line is busy for this many steps, so that descriptors run out and `pack` must wait.
const BUSY_LINE: u32 = 64;

pub struct Transmitter {
    queue: Queue,
    verified: u32,
    transfer: Option<Transfer>,
}

/// The transfer under way.
struct Transfer {
    descriptor: usize,
    /// Steps until the first pixel.
    delay: u32,
    sent: usize,
    fence: Fence,
}

impl Transmitter {
    pub fn new() -> Result<Self> {
        Ok(Self { queue: MEMORY.queue()?, verified: 0, transfer: None })
    }

    /// How many frames have gone out whole, right and in order.
    pub fn verified(&self) -> u32 {
        self.verified
    }

    /// Starts to send a packet and frees it, if one is ready. Says whether it did.
    ///
    /// Freed is not yet reusable: both blocks stay as they are until the fence is signalled.
    pub fn start(&mut self) -> Result<bool> {
        if self.transfer.is_some() {
            return Ok(false);
        }
        let Ok(Packet { descriptor, pixels }) = PACKED.try_receive() else { return Ok(false) };
        // Neither can be busy: the packet has no other owner, and no device has used it.
        let pixels = pixels.try_into_dma_source(&self.queue)?;
        let descriptor = descriptor.try_into_dma_source(&self.queue)?;
        let address = unwrap!(descriptor.address()) as usize;
        let delay = if self.verified % 32 == 8 { BUSY_LINE } else { 0 };
        let fence = self.queue.fence()?;
        self.transfer = Some(Transfer { descriptor: address, delay, sent: 0, fence });
        drop((descriptor, pixels));
        tasks::notify_freed();
        Ok(true)
    }

    /// Plays the device: reads the descriptor and some pixels, and signals after the last.
    pub fn step(&mut self) {
        let Some(transfer) = &mut self.transfer else { return };
        if transfer.delay > 0 {
            transfer.delay -= 1;
            return;
        }
        let descriptor = ptr::with_exposed_provenance::<[u32; 3]>(transfer.descriptor);
        // SAFETY: the descriptor is the device's until its fence is signalled.
        let [number, address, len] = unsafe { descriptor.read_volatile() };
        let (address, len) = (address as usize, len as usize);
        assert_eq!((number, len), (self.verified, frame::len(number)), "a wrong descriptor");

        let end = len.min(transfer.sent + BURST);
        for index in transfer.sent..end {
            // SAFETY: so are the pixels that it describes.
            let pixel =
                unsafe { ptr::with_exposed_provenance::<u8>(address + index).read_volatile() };
            let expected = frame::filtered(frame::pixel(number, index));
            assert_eq!(pixel, expected, "pixel {} of frame {}", index, number);
        }
        transfer.sent = end;
        if end == len {
            // SAFETY: that was the last pixel of the queue's one transfer.
            unsafe { MEMORY.backend().signal(transfer.fence) };
            self.verified += 1;
            self.transfer = None;
        }
    }
}
