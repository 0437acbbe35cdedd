//! On the CPU a kernel is a loop over slices.

use hetmem::{DeviceMut, DeviceRef, cpu};

use super::Greyscale;
use crate::Result;
use crate::camera::{Rgba, luma};

pub struct Kernel;

impl Greyscale for Kernel {
    fn launch(&self, colour: &DeviceRef<'_, Rgba>, grey: &mut DeviceMut<'_, u8>) -> Result<()> {
        for (grey, &colour) in cpu::output(grey)?.iter_mut().zip(cpu::input(colour)?) {
            *grey = luma(colour);
        }
        Ok(())
    }
}
