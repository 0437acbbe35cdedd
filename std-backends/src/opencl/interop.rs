//! The native objects that a program's own kernels need.

use std::marker::PhantomData;
use std::ops::Deref;
use std::ptr;
use std::sync::Arc;

use hetmem_core::backend::{Fault, Place, QueueId};
use hetmem_core::{DeviceGuard, Error, Fence, Handle, Pod, Queue, Result};
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::event::Event;
use opencl3::memory::{self as cl, Buffer};
use opencl3::types::{cl_buffer_region, cl_device_id, cl_mem};

use super::driver::{During, Owned, refusal, size_t};
use super::heaps::Storage;
use super::regions::mem_of;
use super::{DeviceInfo, OpenCl};

mod sealed {
    pub trait Sealed {}
}

/// What an OpenCL kernel needs from a device guard.
///
/// Enqueue the kernel on [`cl_queue`](Self::cl_queue) while the guard lives, and let it write only
/// through a [`DeviceMut`](hetmem_core::DeviceMut). On a guard of another backend each method says
/// [`Error::OtherMemory`].
pub trait GuardExt: sealed::Sealed {
    /// The command queue that the range is open on. Makes no driver call.
    fn cl_queue(&self) -> Result<Arc<Owned<CommandQueue>>>;

    /// The `cl_mem` that holds the range, and the range's offset in it in bytes. This suits a range
    /// at any offset, and makes no driver call.
    ///
    /// The `cl_mem` is not retained, and other buffers share it. For an empty range it is null,
    /// which is a valid kernel argument.
    fn cl_mem(&self) -> Result<(cl_mem, u64)>;

    /// A `cl_mem` of the range alone, for a kernel that takes no offset.
    ///
    /// The range must start a multiple of [`DeviceInfo::align`] bytes into its buffer, or this says
    /// [`Error::Misaligned`]. An empty range is an error too: OpenCL has no empty buffers.
    fn cl_sub_buffer(&self) -> Result<SubBuffer<'_>>;
}

/// What an OpenCL kernel needs from a [`Queue`].
pub trait QueueExt: sealed::Sealed {
    /// The command queue behind it, or [`Error::OtherMemory`] if it is of another backend. Makes no
    /// driver call.
    fn cl_queue(&self) -> Result<Arc<Owned<CommandQueue>>>;

    /// Makes later work start after `event`, which is of the same context, and returns a fence that
    /// is reached once the event and the queue's earlier work are complete. Never waits.
    fn cl_follow(&self, event: &Event) -> Result<Fence>;
}

impl<T: Pod, H: Handle, const WRITES: bool> sealed::Sealed for DeviceGuard<'_, T, H, WRITES> {}

impl<T: Pod, H: Handle, const WRITES: bool> GuardExt for DeviceGuard<'_, T, H, WRITES> {
    fn cl_queue(&self) -> Result<Arc<Owned<CommandQueue>>> {
        Ok(backend(self.memory())?.native_queue(self.queue_id())?)
    }

    fn cl_mem(&self) -> Result<(cl_mem, u64)> {
        let backend = backend(self.memory())?;
        if self.byte_len() == 0 {
            return Ok((ptr::null_mut(), 0));
        }
        Ok((backend.mem(self.place())?, self.place().offset))
    }

    fn cl_sub_buffer(&self) -> Result<SubBuffer<'_>> {
        let backend = backend(self.memory())?;
        // SAFETY: a guard keeps its region live, and the result borrows the guard until it is
        // dropped. An empty range has no region, and is refused before its place is looked at.
        let buffer = unsafe { backend.sub_buffer(self.place(), self.byte_len()) }?;
        Ok(SubBuffer { buffer, guard: PhantomData })
    }
}

impl<H: Handle> sealed::Sealed for Queue<H> {}

impl<H: Handle> QueueExt for Queue<H> {
    fn cl_queue(&self) -> Result<Arc<Owned<CommandQueue>>> {
        Ok(backend(self.memory())?.native_queue(self.id())?)
    }

    fn cl_follow(&self, event: &Event) -> Result<Fence> {
        backend(self.memory())?.follow_event(self.id(), event)?;
        self.fence()
    }
}

pub(super) fn backend(memory: &impl Handle) -> Result<&OpenCl> {
    memory.backend_as().ok_or(Error::OtherMemory)
}

/// A `cl_mem` of one guard's range. Pass a reference to it as a kernel argument, as with
/// opencl3's own buffers. It may be dropped as soon as the kernel is enqueued.
///
/// ```
/// # use hetmem_backends::opencl::GuardExt;
/// # fn f(guard: hetmem_core::DeviceRef<'_, u8>) -> hetmem_core::Result<()> {
/// let part = guard.cl_sub_buffer()?;
/// drop(part);
/// drop(guard);
/// # Ok(()) }
/// ```
///
/// It cannot outlive the guard:
///
/// ```compile_fail,E0505
/// # use hetmem_backends::opencl::GuardExt;
/// # fn f(guard: hetmem_core::DeviceRef<'_, u8>) -> hetmem_core::Result<()> {
/// let part = guard.cl_sub_buffer()?;
/// drop(guard);
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[repr(transparent)] // Kernel arguments are passed by size and address.
pub struct SubBuffer<'guard> {
    buffer: Owned<Buffer<u8>>,
    guard: PhantomData<&'guard ()>,
}

impl Deref for SubBuffer<'_> {
    type Target = Buffer<u8>;

    fn deref(&self) -> &Buffer<u8> {
        &self.buffer
    }
}

// Without this the borrow would end at the last use, and the release could follow the region's.
impl Drop for SubBuffer<'_> {
    fn drop(&mut self) {}
}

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
        Ok(Arc::clone(&self.queues.get(queue)?.native().queue))
    }

    /// The `cl_mem` in which `place` lies at [`Place::offset`]. It is not retained, and other
    /// blocks may share it. Makes no driver call.
    pub fn mem(&self, place: Place) -> Result<cl_mem, Fault> {
        match self.heaps.storage(place.heap)? {
            Storage::Staging => {
                Err(refusal("naming a cl_mem", "kernels cannot use staging memory"))
            }
            _ => Ok(mem_of(place)),
        }
    }

    /// A `cl_mem` of the `len` bytes at `place`, for a kernel that takes no offset.
    ///
    /// The start of a block is always aligned for this. A place within one may not be.
    ///
    /// # Safety
    ///
    /// `place` is in a live region of this backend, and the sub-buffer is neither used nor dropped
    /// once that is released.
    pub unsafe fn sub_buffer(&self, place: Place, len: u64) -> Result<Owned<Buffer<u8>>> {
        if len == 0 {
            return Err(refusal("making a sub-buffer", "OpenCL has no empty buffers").into());
        }
        let (parent, offset, align) = (self.mem(place)?, place.offset, self.align());
        if !align.divides(offset) {
            return Err(Error::Misaligned {
                what: "the sub-buffer's origin",
                bytes: offset,
                multiple: align.bytes(),
            });
        }
        let range = cl_buffer_region { origin: size_t(offset)?, size: size_t(len)? };
        let range = ptr::from_ref(&range).cast();
        // SAFETY: the parent is live and no sub-buffer itself, and the driver checks the range.
        let mem =
            unsafe { cl::create_sub_buffer(parent, 0, cl::CL_BUFFER_CREATE_TYPE_REGION, range) };
        Ok(Owned::new(Buffer::new(mem.during("clCreateSubBuffer")?)))
    }
}
