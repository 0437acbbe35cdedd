//! On CUDA the driver compiles the kernel from PTX, and each guard goes in as one argument.
#![allow(unsafe_code)]

use hetmem::cuda::cudarc::driver::{CudaFunction, LaunchConfig, PushKernelArg};
use hetmem::cuda::{Cuda, CudaGuardExt};
use hetmem::{DeviceMut, DeviceRef};

use super::Greyscale;
use crate::Result;
use crate::camera::Rgba;

pub struct Kernel(CudaFunction);

impl Kernel {
    pub fn build(device: &Cuda) -> Result<Self> {
        let module = device.context().load_module(include_str!("greyscale.ptx").into())?;
        Ok(Self(module.load_function("greyscale")?))
    }
}

impl Greyscale for Kernel {
    fn launch(&self, colour: &DeviceRef<'_, Rgba>, grey: &mut DeviceMut<'_, u8>) -> Result<()> {
        let pixels = u32::try_from(colour.len().min(grey.len()))?;
        let stream = grey.cuda_stream()?;
        let input = colour.cuda_slice()?;
        let mut output = grey.cuda_slice_mut()?;
        let mut call = stream.launch_builder(&self.0);
        call.arg(&input).arg(&mut output).arg(&pixels);
        // SAFETY: the arguments are the kernel's. It stays within two ranges that are open on this
        // stream, and writes only the one that is open for writing.
        unsafe { call.launch(LaunchConfig::for_num_elems(pixels)) }?;
        Ok(())
    }
}
