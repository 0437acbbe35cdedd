//! The kernel: the only part of the program that is written once for each backend.

mod cpu;
mod cuda;
#[cfg(target_vendor = "apple")]
mod metal;
mod opencl;
mod sim;

use hetmem::Memory;

use crate::Result;
use crate::stream::Greyscale;

/// The kernel for whichever backend `memory` is on.
pub fn build(memory: &Memory) -> Result<Box<dyn Greyscale>> {
    #[cfg(target_vendor = "apple")]
    if let Some(device) = memory.backend_as() {
        return Ok(Box::new(metal::Kernel::build(device)?));
    }
    if let Some(device) = memory.backend_as() {
        Ok(Box::new(cuda::Kernel::build(device)?))
    } else if let Some(device) = memory.backend_as() {
        Ok(Box::new(opencl::Kernel::build(device)?))
    } else if let Some(device) = memory.backend_as() {
        Ok(Box::new(sim::Kernel::new(device)))
    } else if memory.backend_as::<hetmem::cpu::Cpu>().is_some() {
        Ok(Box::new(cpu::Kernel))
    } else {
        Err(format!("there is no kernel for {}", memory.device().backend).into())
    }
}
