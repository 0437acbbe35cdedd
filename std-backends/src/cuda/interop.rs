//! Between hetmem's guards, queues and fences, and cudarc's arguments, streams and events.

use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaEvent, CudaSlice, CudaStream, DevicePtrMut};
use hetmem_core::backend::{Fault, Foreign, QueueId};
use hetmem_core::{Buffer, DeviceGuard, Error, Fence, Handle, Pod, Queue, Refused, Result};

use super::driver::refusal;
use super::{Adapter, Cuda, DeviceInfo};

mod sealed {
    pub trait Sealed {}
}

/// Gives a device guard to cudarc.
pub trait GuardExt<T, const WRITES: bool>: sealed::Sealed {
    /// The range as a kernel argument and a `DevicePtr`; for a guard that writes, a `DevicePtrMut`
    /// too. On a guard of another backend this says [`Error::OtherMemory`].
    fn cuda(&self) -> Result<Adapter<'_, T, WRITES>>;
}

/// Joins a [`Queue`] to cudarc. On a queue of another backend each method says
/// [`Error::OtherMemory`].
pub trait QueueExt<H: Handle>: sealed::Sealed {
    /// The stream behind it. Makes no driver call.
    fn cuda_stream(&self) -> Result<Arc<CudaStream>>;

    /// Makes later work start after what `event` has captured by now, and returns a fence that is
    /// reached after it. The event may then be dropped or recorded again. Never waits.
    fn follow_cuda_event(&self, event: &CudaEvent) -> Result<Fence>;

    /// Makes a buffer of a slice of the same context, in place, after the work on it so far.
    /// [`Buffer::hand_back`] returns it as a `Box<CudaSlice<T>>`.
    fn import_cuda_slice<T: Pod>(
        &self,
        slice: CudaSlice<T>,
    ) -> Result<Buffer<T, H>, Refused<CudaSlice<T>>>;
}

/// Gives a [`Fence`] to cudarc.
pub trait FenceExt: sealed::Sealed {
    /// Makes later work on `stream`, of any context, start after this fence of `memory`. An event
    /// recorded there next stands for the fence. Never waits.
    fn hold_back_cuda_stream(&self, memory: &impl Handle, stream: &CudaStream) -> Result<()>;
}

impl<T: Pod, H: Handle, const WRITES: bool> sealed::Sealed for DeviceGuard<'_, T, H, WRITES> {}

impl<T: Pod, H: Handle, const WRITES: bool> GuardExt<T, WRITES> for DeviceGuard<'_, T, H, WRITES> {
    fn cuda(&self) -> Result<Adapter<'_, T, WRITES>> {
        let address = self.address().unwrap_or(0);
        Ok(Adapter::new(backend(self.memory())?, self.queue_id(), address, self.len())?)
    }
}

impl<H: Handle> sealed::Sealed for Queue<H> {}

impl<H: Handle> QueueExt<H> for Queue<H> {
    fn cuda_stream(&self) -> Result<Arc<CudaStream>> {
        Ok(backend(self.memory())?.native_queue(self.id())?)
    }

    fn follow_cuda_event(&self, event: &CudaEvent) -> Result<Fence> {
        let queue = backend(self.memory())?.submit_to(self.id())?;
        // SAFETY: the event is borrowed.
        unsafe { queue.stream.follow(event.cu_event()) }?;
        self.fence()
    }

    fn import_cuda_slice<T: Pod>(
        &self,
        mut slice: CudaSlice<T>,
    ) -> Result<Buffer<T, H>, Refused<CudaSlice<T>>> {
        let (foreign, ready) = match take_over(self, &mut slice) {
            Ok(taken) => taken,
            Err(error) => return Err(Refused { error, value: slice }),
        };
        // SAFETY: the slice owns that device memory, nobody else can reach the slice now, and
        // `ready` follows all the work that was submitted on it.
        unsafe { Buffer::import(self.memory(), foreign, Box::new(slice), Some(ready)) }
            .map_err(|Refused { error, value }| Refused { error, value: *value })
    }
}

/// Describes a slice, and fences the work on it.
fn take_over<T>(queue: &Queue<impl Handle>, slice: &mut CudaSlice<T>) -> Result<(Foreign, Fence)> {
    let (cuda, stream) = (backend(queue.memory())?, queue.cuda_stream()?);
    if !cuda.context.is(slice.context()) {
        return Err(refusal("importing a slice", "it belongs to another context").into());
    }
    // Its events cover the work on it, but not its allocation, which is in its stream's order.
    cuda.join(&stream, slice.stream())?;
    let address = slice.device_ptr_mut(&stream).0;
    let waited = stream.context().check_err();
    waited.map_err(|error| cuda.context.driver.fault("importing a slice", error.0 as i32))?;
    Ok((Foreign::device(address, slice.num_bytes() as u64), queue.fence()?))
}

impl sealed::Sealed for Fence {}

impl FenceExt for Fence {
    fn hold_back_cuda_stream(&self, memory: &impl Handle, stream: &CudaStream) -> Result<()> {
        let cuda = backend(memory)?;
        // This also refuses a fence of another memory.
        match memory.reached(*self).try_now() {
            Err(Error::Busy(_)) => {}
            settled => return settled,
        }
        let mark = self.mark();
        if let Some(event) = cuda.queues.get(mark.queue)?.timeline.event(mark.value)? {
            cuda.context_of(stream).bind()?;
            event.hold_back(stream)?;
        }
        Ok(())
    }
}

fn backend(memory: &impl Handle) -> Result<&Cuda> {
    memory.backend_as().ok_or(Error::OtherMemory)
}

impl Cuda {
    /// The context, in which to load modules and make streams.
    pub fn context(&self) -> &Arc<CudaContext> {
        &self.context.native
    }

    /// What the driver says about the device.
    pub fn info(&self) -> &DeviceInfo {
        &self.info
    }

    /// The stream behind `queue`, on which to launch kernels. Makes no driver call.
    pub fn native_queue(&self, queue: QueueId) -> Result<Arc<CudaStream>, Fault> {
        Ok(Arc::clone(&self.queues.get(queue)?.stream.native))
    }
}
