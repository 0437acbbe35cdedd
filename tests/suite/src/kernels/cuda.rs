//! The kernel in PTX, which the driver compiles with no toolkit.

use std::any::Any;
use std::ffi::c_void;

use hetmem::backend::{Fault, FaultKind, Place, QueueId};
use hetmem::cuda::Cuda;
use hetmem::cuda::cudarc::driver::{
    CudaFunction, CudaStream, DriverError, LaunchConfig, PushKernelArg, sys,
};
use hetmem::{Error, Memory, Result};

use super::Launcher;

const THREADS_PER_BLOCK: u32 = 256;

/// The kernel, loaded in a memory's context.
pub struct Step {
    function: CudaFunction,
    memory: Memory,
}

pub fn during(call: &'static str) -> impl Fn(DriverError) -> Error {
    move |DriverError(code)| {
        Fault::new(FaultKind::Failed, call).because("the driver refused it", code as i32).into()
    }
}

/// The first of `symbols` that an opened driver lacks. cudarc would panic on calling it.
pub fn missing(symbols: &[&'static str]) -> Option<&'static str> {
    // SAFETY: a context exists, so the library is loaded already.
    let driver = unsafe { sys::culib() };
    // SAFETY: the address is only looked up, and never called.
    let lacks = |name: &&str| unsafe { driver.get::<*const c_void>(name.as_bytes()) }.is_err();
    symbols.iter().copied().find(lacks)
}

fn backend(memory: &Memory) -> Result<&Cuda> {
    memory.backend_as().ok_or(Error::OtherMemory)
}

impl Step {
    pub fn load(memory: &Memory) -> Result<Self> {
        let context = backend(memory)?.context();
        let calls = ["cuModuleLoadData", "cuModuleGetFunction", "cuModuleUnload", "cuLaunchKernel"];
        if let Some(call) = missing(&calls) {
            return Err(Fault::unsupported(call).into());
        }
        let module = context.load_module(include_str!("step.ptx").into());
        let module = module.map_err(during("cuModuleLoadData"))?;
        let function = module.load_function("step_bytes").map_err(during("cuModuleGetFunction"))?;
        Ok(Self { function, memory: memory.clone() })
    }

    /// # Safety
    ///
    /// As for [`Launcher::launch`], with device addresses and a stream of this context.
    pub unsafe fn launch_on(
        &self,
        stream: &CudaStream,
        to: u64,
        from: u64,
        len: u64,
    ) -> Result<()> {
        let blocks = u32::try_from(len.div_ceil(THREADS_PER_BLOCK.into()))
            .map_err(|_| Error::Invalid("a kernel's range fits in one grid"))?;
        let config = LaunchConfig {
            grid_dim: (blocks, 1, 1),
            block_dim: (THREADS_PER_BLOCK, 1, 1),
            shared_mem_bytes: 0,
        };
        let mut call = stream.launch_builder(&self.function);
        call.arg(&to).arg(&from).arg(&len);
        // SAFETY: the arguments are the kernel's, and it keeps to the bytes that the caller lends.
        unsafe { call.launch(config) }.map(drop).map_err(during("cuLaunchKernel"))
    }
}

impl Launcher for Step {
    unsafe fn launch(&self, queue: QueueId, to: Place, from: Place, len: u64) -> Result<()> {
        let (to, from) = to.address.zip(from.address).ok_or(Error::OtherMemory)?;
        let stream = backend(&self.memory)?.native_queue(queue)?;
        // SAFETY: the caller's promises are passed on.
        unsafe { self.launch_on(&stream, to, from, len) }
    }

    fn native_queue(&self) -> Result<Option<Box<dyn Any>>> {
        let stream = backend(&self.memory)?.context().new_stream();
        Ok(Some(Box::new(stream.map_err(during("cuStreamCreate"))?)))
    }
}

impl Drop for Step {
    fn drop(&mut self) {
        // The module is unloaded next, and its kernels may still be queued.
        _ = self.memory.finish().wait();
    }
}
