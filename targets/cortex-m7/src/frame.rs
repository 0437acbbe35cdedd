//! What goes down the pipeline.

use crate::memory::Buffer;

/// How many frames the camera takes.
pub const FRAMES: u32 = 2000;

pub struct Frame {
    pub number: u32,
    pub pixels: Buffer<u8>,
}

/// A frame and the descriptor that the transmitter finds it by.
pub struct Packet {
    /// The frame's number, and the bus address and count of its pixels.
    pub descriptor: Buffer<[u32; 3]>,
    pub pixels: Buffer<u8>,
}

/// Frames differ in length, so that the pool splits and merges, and most end inside a cache line.
pub fn len(number: u32) -> usize {
    16 + number as usize * 89 % 241
}

/// What the camera sees.
pub fn pixel(number: u32, index: usize) -> u8 {
    let place = (number << 8) | index as u32;
    (place.wrapping_mul(0x9E37_79B1) >> 24) as u8
}

/// What the filter does.
pub fn filtered(pixel: u8) -> u8 {
    !pixel
}
