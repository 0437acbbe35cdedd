//! The kernel in OpenCL C 1.2.

use std::any::Any;
use std::ptr;
use std::sync::{Mutex, OnceLock, PoisonError};

use hetmem::backend::{Fault, FaultKind, Place, QueueId};
use hetmem::opencl::OpenCl;
use hetmem::opencl::opencl3::command_queue::CommandQueue;
use hetmem::opencl::opencl3::error_codes::{ClError, error_text};
use hetmem::opencl::opencl3::kernel::Kernel;
use hetmem::opencl::opencl3::program::Program;
use hetmem::opencl::opencl3::types::cl_mem;
use hetmem::{Error, Memory, Result};

use super::Launcher;

const SOURCE: &str = "
kernel void step_bytes(global uchar *to, global const uchar *from, ulong to_offset,
                       ulong from_offset, ulong len) {
    size_t i = get_global_id(0);
    if (i < len)
        to[to_offset + i] = from[from_offset + i] * 5 + 3;
}";

/// One size for every launch, since a driver may compile the kernel again for each.
const GROUP: usize = 256;

struct Compiler {
    /// Built on first use. A kernel holds its arguments, so threads take turns with it.
    built: OnceLock<Result<Mutex<Built>>>,
    memory: Memory,
}

struct Built {
    kernel: Kernel,
    group: usize,
}

pub fn launcher(memory: &Memory) -> Option<Box<dyn Launcher>> {
    memory.backend_as::<OpenCl>()?;
    Some(Box::new(Compiler { built: OnceLock::new(), memory: memory.clone() }))
}

fn during(call: &'static str) -> impl Fn(ClError) -> Error {
    move |ClError(code)| Fault::new(FaultKind::Failed, call).because(error_text(code), code).into()
}

impl Compiler {
    fn backend(&self) -> Result<&OpenCl> {
        self.memory.backend_as().ok_or(Error::OtherMemory)
    }

    fn build(&self) -> Result<Mutex<Built>> {
        let cl = self.backend()?;
        let mut program = Program::create_from_source(cl.context(), SOURCE)
            .map_err(during("clCreateProgramWithSource"))?;
        program.build(&[cl.info().device.id()], "").map_err(during("clBuildProgram"))?;
        let kernel = Kernel::create(&program, "step_bytes").map_err(during("clCreateKernel"))?;
        let largest = kernel
            .get_work_group_size(cl.info().device.id())
            .map_err(during("clGetKernelWorkGroupInfo"))?;
        let group = largest.clamp(1, GROUP);
        Ok(Mutex::new(Built { kernel, group }))
    }
}

impl Launcher for Compiler {
    unsafe fn launch(&self, queue: QueueId, to: Place, from: Place, len: u64) -> Result<()> {
        let cl = self.backend()?;
        let built = self.built.get_or_init(|| self.build());
        let built = built.as_ref().map_err(|error| *error)?;
        let Built { kernel, group } = &*built.lock().unwrap_or_else(PoisonError::into_inner);
        for (index, place) in (0..).zip([to, from]) {
            let mem: cl_mem = ptr::with_exposed_provenance_mut(place.handle as usize);
            // SAFETY: the first two parameters are buffers.
            unsafe { kernel.set_arg(index, &mem) }.map_err(during("clSetKernelArg"))?;
        }
        for (index, number) in (2..).zip([to.offset, from.offset, len]) {
            // SAFETY: the other three are 64-bit numbers.
            unsafe { kernel.set_arg(index, &number) }.map_err(during("clSetKernelArg"))?;
        }
        let (queue, items) = (cl.native_queue(queue)?, (len as usize).next_multiple_of(*group));
        // SAFETY: every argument is set, and the kernel keeps to the bytes that the caller lends.
        unsafe { queue.enqueue_nd_range_kernel(kernel.get(), 1, ptr::null(), &items, group, &[]) }
            .map(drop)
            .map_err(during("clEnqueueNDRangeKernel"))
    }

    fn native_queue(&self) -> Result<Option<Box<dyn Any>>> {
        #[allow(deprecated, reason = "its successor needs OpenCL 2.0")]
        let queue = CommandQueue::create_default(self.backend()?.context(), 0);
        Ok(Some(Box::new(queue.map_err(during("clCreateCommandQueue"))?)))
    }

    fn is_thread_safe(&self) -> bool {
        !self.memory.device().name.contains("Oclgrind")
    }
}
