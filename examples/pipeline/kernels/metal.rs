//! On Metal the kernel is compiled at run time, and takes each guard as a buffer and an offset.
#![allow(unsafe_code)]

use hetmem::metal::objc2_metal::{
    MTLCommandBuffer, MTLCommandEncoder, MTLComputeCommandEncoder, MTLComputePipelineState, MTLSize,
};
use hetmem::metal::{Metal, MetalGuardExt, Object};
use hetmem::{DeviceMut, DeviceRef};

use super::Greyscale;
use crate::Result;
use crate::camera::Rgba;

const SOURCE: &str = "
    #include <metal_stdlib>
    using namespace metal;

    kernel void greyscale(device const uchar4 *colour [[buffer(0)]],
                          device uchar *grey [[buffer(1)]], constant uint &pixels [[buffer(2)]],
                          uint index [[thread_position_in_grid]]) {
        if (index < pixels) {
            uint4 pixel = uint4(colour[index]);
            grey[index] = (77 * pixel.x + 150 * pixel.y + 29 * pixel.z) >> 8;
        }
    }";

pub struct Kernel(Object<dyn MTLComputePipelineState>);

impl Kernel {
    pub fn build(device: &Metal) -> Result<Self> {
        Ok(Self(device.compile(SOURCE, "greyscale")?))
    }
}

impl Greyscale for Kernel {
    fn launch(&self, colour: &DeviceRef<'_, Rgba>, grey: &mut DeviceMut<'_, u8>) -> Result<()> {
        // SAFETY: it is only bound to the kernel below, which reads this range.
        let input = unsafe { colour.mtl_buffer() }?;
        // SAFETY: likewise, for the range that the kernel writes.
        let buffers = [input, unsafe { grey.mtl_buffer() }?];
        let pixels = u32::try_from(colour.len().min(grey.len()))?;
        let group = self.0.maxTotalThreadsPerThreadgroup();
        let line = |width| MTLSize { width, height: 1, depth: 1 };
        grey.mtl_submit(|commands| {
            let pass = commands.computeCommandEncoder().ok_or("Metal gave no encoder")?;
            pass.setComputePipelineState(&self.0);
            for (index, (buffer, offset)) in buffers.into_iter().enumerate() {
                // SAFETY: the kernel stays within two ranges that are open on this queue, and
                // writes only the one that is open for writing.
                unsafe { pass.setBuffer_offset_atIndex(buffer, offset, index) };
            }
            // SAFETY: the third parameter is a 32-bit number, which Metal copies.
            unsafe { pass.setBytes_length_atIndex(std::ptr::NonNull::from(&pixels).cast(), 4, 2) };
            let groups = (pixels as usize).div_ceil(group);
            pass.dispatchThreadgroups_threadsPerThreadgroup(line(groups), line(group));
            pass.endEncoding();
            Ok(())
        })
    }
}
