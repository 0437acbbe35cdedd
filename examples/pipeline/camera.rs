//! Made-up frames, and what each should look like in grey.

use crate::Result;

pub const WIDTH: usize = 1280;
pub const HEIGHT: usize = 720;

/// Red, green, blue and alpha.
pub type Rgba = [u8; 4];

/// Fills `image` with the frame of this number.
#[inline(never)] // So that the benchmark's two pipelines run the same instructions.
pub fn capture(frame: u32, image: &mut [Rgba]) {
    for (index, slot) in image.iter_mut().enumerate() {
        *slot = pixel(frame, index);
    }
}

/// Fails unless `image` is that frame in grey.
#[inline(never)] // As for `capture`.
pub fn check(frame: u32, image: &[u8]) -> Result<()> {
    for (index, &found) in image.iter().enumerate() {
        let expected = luma(pixel(frame, index));
        if found != expected {
            return Err(format!("pixel {index} of frame {frame} is {found}, not {expected}").into());
        }
    }
    Ok(())
}

/// How bright a pixel looks, with weights in 256ths.
pub fn luma([red, green, blue, _]: Rgba) -> u8 {
    ((77 * u32::from(red) + 150 * u32::from(green) + 29 * u32::from(blue)) >> 8) as u8
}

/// Noise that differs from frame to frame, so that stale bytes in a reused buffer cannot pass.
fn pixel(frame: u32, index: usize) -> Rgba {
    let seed = (index as u32).wrapping_add(frame.wrapping_mul(0x0101_0101));
    seed.wrapping_mul(0x9E37_79B1).to_be_bytes()
}
