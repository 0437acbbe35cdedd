//! The native objects that a program's own kernels need.

use std::sync::Arc;
use std::{error, fmt, ptr};

use hetmem_core::Align;
use hetmem_core::backend::{Fault, Place, QueueId};
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::memory::{self as cl, Buffer};
use opencl3::types::{cl_buffer_region, cl_device_id, cl_mem};

use super::driver::{During, Owned, refusal, size_t};
use super::heaps::Storage;
use super::regions::mem_of;
use super::{DeviceInfo, OpenCl};

impl OpenCl {
    /// The context, in which to build programs.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// The driver's handle for the device.
    pub fn device_id(&self) -> cl_device_id {
        self.info.device.id()
    }

    /// What the driver says about the device.
    pub fn info(&self) -> &DeviceInfo {
        &self.info
    }

    /// The command queue behind `queue`, on which to launch kernels. Makes no driver call.
    pub fn native_queue(&self, queue: QueueId) -> Result<Arc<Owned<CommandQueue>>, Fault> {
        Ok(Arc::clone(&self.queues.get(queue)?.native()))
    }

    /// The `cl_mem` in which `place` lies at [`Place::offset`]. It is not retained, and other
    /// blocks may share it. Makes no driver call.
    pub fn mem(&self, place: Place) -> Result<cl_mem, Fault> {
        match self.heaps.storage(place.heap)? {
            Storage::Staging => Err(refusal(
                "naming a cl_mem",
                "kernels cannot use staging memory",
            )),
            _ => Ok(mem_of(place)),
        }
    }

    /// A `cl_mem` of the `len` bytes at `place`, for a kernel that takes no offset.
    ///
    /// The start of a block is always aligned for this. A place within one may not be.
    ///
    /// # Safety
    ///
    /// `place` is in a live region of this backend, and the sub-buffer is dropped before that is
    /// released.
    pub unsafe fn sub_buffer(
        &self,
        place: Place,
        len: u64,
    ) -> Result<Owned<Buffer<u8>>, SubBufferError> {
        let (parent, offset, align) = (self.mem(place)?, place.offset, self.align());
        if !align.divides(offset) {
            return Err(SubBufferError::Misaligned { offset, align });
        }
        if len == 0 {
            return Err(refusal("making a sub-buffer", "OpenCL has no empty buffers").into());
        }
        let range = cl_buffer_region {
            origin: size_t(offset)?,
            size: size_t(len)?,
        };
        let range = ptr::from_ref(&range).cast();
        // SAFETY: the parent is live and no sub-buffer itself, and the driver checks the range.
        let mem =
            unsafe { cl::create_sub_buffer(parent, 0, cl::CL_BUFFER_CREATE_TYPE_REGION, range) };
        Ok(Owned::new(Buffer::new(mem.during("clCreateSubBuffer")?)))
    }
}

/// Why a sub-buffer could not be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SubBufferError {
    /// The device cannot start a sub-buffer there.
    Misaligned {
        /// The origin that was asked for, in bytes from the start of the region.
        offset: u64,
        /// What origins must be multiples of.
        align: Align,
    },
    /// Anything else.
    Fault(Fault),
}

impl From<Fault> for SubBufferError {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl fmt::Display for SubBufferError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Misaligned { offset, align } => write!(
                f,
                "a sub-buffer must start at a multiple of {} bytes, not at byte {offset}; \
                 pass the kernel the cl_mem and the offset instead",
                align.bytes()
            ),
            Self::Fault(fault) => fault.fmt(f),
        }
    }
}

impl error::Error for SubBufferError {}
