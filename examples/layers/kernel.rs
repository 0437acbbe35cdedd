//! One dense layer, as an OpenCL kernel.
#![allow(unsafe_code)]

use hetmem::opencl::opencl3::kernel::{ExecuteKernel, Kernel};
use hetmem::opencl::opencl3::program::Program;
use hetmem::opencl::{OpenCl, OpenClGuardExt};
use hetmem::{DeviceMut, DeviceRef, Memory};

use crate::Result;

const SOURCE: &str = "
    kernel void dense(global const float *weights, global const float *input, global float *output) {
        size_t row = get_global_id(0), width = get_global_size(0);
        float sum = 0;
        for (size_t column = 0; column < width; column++)
            sum += weights[row * width + column] * input[column];
        output[row] = sum / (1 + fabs(sum));
    }";

pub struct Dense(Kernel);

impl Dense {
    pub fn build(memory: &Memory) -> Result<Self> {
        let device = memory.backend_as::<OpenCl>().ok_or("the memory is not OpenCL's")?;
        let program = Program::create_and_build_from_source(device.context(), SOURCE, "")?;
        Ok(Self(Kernel::create(&program, "dense")?))
    }

    pub fn launch(
        &self,
        weights: &DeviceRef<'_, f32>,
        input: &DeviceRef<'_, f32>,
        output: &mut DeviceMut<'_, f32>,
    ) -> Result<()> {
        let width = output.len();
        if input.len() != width || Some(weights.len()) != width.checked_mul(width) {
            return Err("the layer does not match its input and output".into());
        }
        let (buffers, queue) = (
            [weights.cl_sub_buffer()?, input.cl_sub_buffer()?, output.cl_sub_buffer()?],
            output.cl_queue()?,
        );
        let mut call = ExecuteKernel::new(&self.0);
        for buffer in &buffers {
            // SAFETY: all three parameters take a buffer.
            unsafe { call.set_arg(buffer) };
        }
        // SAFETY: the lengths were checked, all three ranges are open on this queue, and the kernel
        // writes only the one that is open for writing.
        unsafe { call.set_global_work_size(width).enqueue_nd_range(&queue) }?;
        Ok(())
    }
}
