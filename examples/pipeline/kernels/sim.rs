//! On the simulator a kernel is a closure, which runs later and on the device's own bytes.

use hetmem::sim::Sim;
use hetmem::{DeviceMut, DeviceRef};

use super::Greyscale;
use crate::Result;
use crate::camera::{Rgba, luma};

pub struct Kernel(Sim);

impl Kernel {
    pub fn new(device: &Sim) -> Self {
        Self(device.clone())
    }
}

impl Greyscale for Kernel {
    fn launch(&self, colour: &DeviceRef<'_, Rgba>, grey: &mut DeviceMut<'_, u8>) -> Result<()> {
        self.0.launch(&[colour, grey], |args| {
            for (grey, &colour) in args.output(1).iter_mut().zip(args.input(0)) {
                *grey = luma(colour);
            }
        })?;
        Ok(())
    }
}
