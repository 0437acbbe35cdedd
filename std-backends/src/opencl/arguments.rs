//! A guard's range, as a kernel takes it. opencl3 passes any argument by its size and address, so
//! both types here are a `cl_mem` and nothing more.

use std::marker::PhantomData;
use std::ops::Deref;
use std::ptr;

use hetmem_core::{Align, Error, Result};
use opencl3::memory::{self as cl, Buffer};
use opencl3::types::{cl_buffer_region, cl_mem};

use super::driver::{During, Owned, refusal, size_t};

/// The `cl_mem` that holds a guard's range, and other buffers too. Pass a reference to it as a
/// kernel argument. Made by [`cl_mem`](super::OpenClGuardExt::cl_mem).
///
/// It cannot outlive the guard, whose fence would then miss the kernel:
///
/// ```compile_fail,E0716
/// # use hetmem_backends::opencl::OpenClGuardExt;
/// # fn f(buffer: &hetmem_core::Buffer<u8>, queue: &hetmem_core::Queue) -> hetmem_core::Result<()> {
/// let (mem, offset) = buffer.device(.., queue)?.cl_mem()?;
/// println!("launch a kernel on {mem:?} here");
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Mem<'guard> {
    raw: cl_mem,
    guard: PhantomData<&'guard ()>,
}

impl Mem<'_> {
    pub(super) fn new(raw: cl_mem) -> Self {
        Self { raw, guard: PhantomData }
    }

    /// The driver's handle, which is not retained. For an empty range it is null, which is a valid
    /// kernel argument.
    ///
    /// **Cost:** never blocks; constant time.
    pub fn as_raw(&self) -> cl_mem {
        self.raw
    }
}

/// An opencl3 buffer of one guard's range. Pass a reference to it as a kernel argument, or wherever
/// a `&Buffer<T>` is wanted. It may be dropped as soon as the kernel is enqueued. Made by
/// [`cl_sub_buffer`](super::OpenClGuardExt::cl_sub_buffer).
///
/// ```
/// # use hetmem_backends::opencl::OpenClGuardExt;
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
/// # use hetmem_backends::opencl::OpenClGuardExt;
/// # fn f(guard: hetmem_core::DeviceRef<'_, u8>) -> hetmem_core::Result<()> {
/// let part = guard.cl_sub_buffer()?;
/// drop(guard);
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[repr(transparent)]
pub struct SubBuffer<'guard, T> {
    buffer: Owned<Buffer<T>>,
    guard: PhantomData<&'guard ()>,
}

impl<'guard, T> SubBuffer<'guard, T> {
    /// # Safety
    ///
    /// Unless `len` is zero, `parent` is live for `'guard`, and is no sub-buffer itself.
    pub(super) unsafe fn new(
        parent: Mem<'guard>,
        offset: u64,
        len: u64,
        align: Align,
    ) -> Result<Self> {
        if len == 0 {
            return Err(refusal("making a sub-buffer", "OpenCL has no empty buffers").into());
        }
        if !align.divides(offset) {
            return Err(Error::Misaligned {
                what: "the sub-buffer's origin",
                bytes: offset,
                multiple: align.bytes(),
            });
        }
        let range = cl_buffer_region { origin: size_t(offset)?, size: size_t(len)? };
        let (kind, range) = (cl::CL_BUFFER_CREATE_TYPE_REGION, ptr::from_ref(&range).cast());
        // SAFETY: the caller's promise, and the driver checks the range.
        let mem = unsafe { cl::create_sub_buffer(parent.raw, 0, kind, range) };
        let buffer = Owned::new(Buffer::new(mem.during("clCreateSubBuffer")?));
        Ok(Self { buffer, guard: PhantomData })
    }
}

impl<T> Deref for SubBuffer<'_, T> {
    type Target = Buffer<T>;

    fn deref(&self) -> &Buffer<T> {
        &self.buffer
    }
}

// Without this the borrow would end at the last use, and the release could follow the region's.
impl<T> Drop for SubBuffer<'_, T> {
    fn drop(&mut self) {}
}
