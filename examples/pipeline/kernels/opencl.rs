//! On OpenCL the kernel is built at run time, and takes each guard as a sub-buffer.
#![allow(unsafe_code)]

use hetmem::opencl::opencl3::kernel::{self, ExecuteKernel};
use hetmem::opencl::opencl3::program::Program;
use hetmem::opencl::{OpenCl, OpenClGuardExt};
use hetmem::{DeviceMut, DeviceRef};

use super::Greyscale;
use crate::Result;
use crate::camera::Rgba;

const SOURCE: &str = "
    kernel void greyscale(global const uchar4 *colour, global uchar *grey) {
        size_t index = get_global_id(0);
        uchar4 pixel = colour[index];
        grey[index] = (77 * pixel.x + 150 * pixel.y + 29 * pixel.z) >> 8;
    }";

pub struct Kernel(pub kernel::Kernel);

impl Kernel {
    pub fn build(device: &OpenCl) -> Result<Self> {
        let program = Program::create_and_build_from_source(device.context(), SOURCE, "")?;
        Ok(Self(kernel::Kernel::create(&program, "greyscale")?))
    }
}

impl Greyscale for Kernel {
    fn launch(&self, colour: &DeviceRef<'_, Rgba>, grey: &mut DeviceMut<'_, u8>) -> Result<()> {
        let (input, output) = (colour.cl_sub_buffer()?, grey.cl_sub_buffer()?);
        let queue = grey.cl_queue()?;
        let mut call = ExecuteKernel::new(&self.0);
        call.set_global_work_size(colour.len().min(grey.len()));
        // SAFETY: the first parameter takes a buffer.
        unsafe { call.set_arg(&input) };
        // SAFETY: so does the second.
        unsafe { call.set_arg(&output) };
        // SAFETY: the kernel stays within two ranges that are open on this queue, and writes only
        // the one that is open for writing.
        unsafe { call.enqueue_nd_range(&queue) }?;
        Ok(())
    }
}
