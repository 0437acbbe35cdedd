//! The peer: opencl3 alone, on a queue of its own.

use std::ops::{Deref, DerefMut};
use std::{ptr, slice};

use hetmem::Pod;
use hetmem::opencl::opencl3::command_queue::CommandQueue;
use hetmem::opencl::opencl3::context::Context;
use hetmem::opencl::opencl3::event::Event;
use hetmem::opencl::opencl3::kernel::Kernel;
use hetmem::opencl::opencl3::memory::{self as cl, Buffer, ClMem};
use hetmem::opencl::opencl3::types::CL_BLOCKING;

use crate::Result;

pub struct Raw<'a> {
    context: &'a Context,
    pub queue: CommandQueue,
}

impl<'a> Raw<'a> {
    pub fn new(context: &'a Context) -> Result<Self> {
        Ok(Self { context, queue: CommandQueue::create_default(context, 0)? })
    }

    pub fn buffer<T>(&self, len: usize) -> Result<Buffer<T>> {
        self.buffer_with(cl::CL_MEM_READ_WRITE, len)
    }

    fn buffer_with<T>(&self, flags: cl::cl_mem_flags, len: usize) -> Result<Buffer<T>> {
        // SAFETY: no host pointer is given.
        Ok(unsafe { Buffer::create(self.context, flags, len, ptr::null_mut()) }?)
    }

    pub fn pinned<T: Pod>(&self, len: usize) -> Result<Pinned<T>> {
        let queue = CommandQueue::create_default(self.context, 0)?;
        let buffer = self.buffer_with::<T>(cl::CL_MEM_ALLOC_HOST_PTR, len)?;
        let (access, size) = (cl::CL_MAP_READ | cl::CL_MAP_WRITE, len * size_of::<T>());
        let mut start = ptr::null_mut();
        // SAFETY: the range is all of a buffer that nothing else uses.
        unsafe {
            queue.enqueue_map_buffer(&buffer, CL_BLOCKING, access, 0, size, &mut start, &[])
        }?;
        let start = start.cast::<T>();
        // SAFETY: the mapping holds `len` elements.
        unsafe { start.write_bytes(0, len) };
        Ok(Pinned { queue, buffer, start, len })
    }

    pub fn write<T>(&self, to: &mut Buffer<T>, from: &[T]) -> Result<()> {
        // SAFETY: the call blocks, and the driver checks the range.
        unsafe { self.queue.enqueue_write_buffer(to, CL_BLOCKING, 0, from, &[]) }?;
        Ok(())
    }

    pub fn read<T: Pod>(&self, to: &mut [T], from: &Buffer<T>) -> Result<()> {
        // SAFETY: as for a write, and any bytes are a `Pod`.
        unsafe { self.queue.enqueue_read_buffer(from, CL_BLOCKING, 0, to, &[]) }?;
        Ok(())
    }

    /// Fills `len` elements, and waits.
    pub fn fill<T>(&self, to: &mut Buffer<T>, len: usize, value: T) -> Result<()> {
        let size = len * size_of::<T>();
        // SAFETY: the driver copies the value at once, and checks the range.
        Ok(unsafe { self.queue.enqueue_fill_buffer(to, &[value], 0, size, &[]) }?.wait()?)
    }

    /// # Safety
    ///
    /// The kernel's arguments are set, and suit this many work items.
    pub unsafe fn launch(&self, kernel: &Kernel, items: usize) -> Result<Event> {
        let (kernel, none) = (kernel.get(), ptr::null());
        // SAFETY: the caller's promise, and the size is read before the call returns.
        Ok(unsafe { self.queue.enqueue_nd_range_kernel(kernel, 1, none, &items, none, &[]) }?)
    }
}

/// The host memory that a driver copies fastest: its own, mapped for life.
pub struct Pinned<T> {
    queue: CommandQueue,
    buffer: Buffer<T>,
    start: *mut T,
    len: usize,
}

impl<T> Deref for Pinned<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the elements are mapped and were zeroed, and callers wait for their transfers.
        unsafe { slice::from_raw_parts(self.start, self.len) }
    }
}

impl<T> DerefMut for Pinned<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`, and this borrow is unique.
        unsafe { slice::from_raw_parts_mut(self.start, self.len) }
    }
}

impl<T> Drop for Pinned<T> {
    fn drop(&mut self) {
        let (buffer, start) = (self.buffer.get(), self.start.cast());
        // SAFETY: this is the buffer's mapping, which is not used again.
        _ = unsafe { self.queue.enqueue_unmap_mem_object(buffer, start, &[]) };
        _ = self.queue.finish();
    }
}
