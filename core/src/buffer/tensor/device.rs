//! A tensor's elements, open for the user's kernels.

use bytemuck::Pod;

use super::Shaped;
use crate::Result;
use crate::buffer::{
    Contents, DeviceMut, DeviceRef, Handle, Hold, HoldMut, Operation, Pending, Queue,
};

/// # Reading on the device
///
/// A guard covers all from the first element to the last, gaps included, so a kernel goes by the
/// tensor's [`strides`](Self::strides).
impl<T: Pod, K: Hold> Shaped<T, K> {
    /// Opens the elements for work on `queue` to read.
    ///
    /// **Cost:** may block, and fails, as [`Span::device`](crate::Span::device) does.
    pub fn device<'a>(
        &'a self,
        queue: &'a Queue<impl Handle>,
    ) -> Result<DeviceRef<'a, T, K::Handle>> {
        self.span.device(..self.layout.extent(), queue)
    }

    /// [`device`](Self::device), as an operation that can be awaited, polled or tried.
    ///
    /// **Cost:** may block when it is waited for, as `device` does.
    pub fn map_device<'a>(
        &'a self,
        queue: &'a Queue<impl Handle>,
    ) -> Pending<impl Operation<Output = DeviceRef<'a, T, K::Handle>>> {
        self.span.map_device(..self.layout.extent(), queue)
    }
}

/// # Writing on the device
impl<T: Pod, K: HoldMut> Shaped<T, K> {
    /// Like [`device`](Self::device), for work that may also write.
    ///
    /// **Cost:** may block, and fails, as [`Span::device_mut`](crate::Span::device_mut) does.
    pub fn device_mut<'a>(
        &'a mut self,
        queue: &'a Queue<impl Handle>,
    ) -> Result<DeviceMut<'a, T, K::Handle>> {
        self.map_device_mut(Contents::Keep, queue).wait()
    }

    /// Like [`device_mut`](Self::device_mut), for elements whose old values are not needed. They
    /// are kept anyway if there are gaps.
    ///
    /// **Cost:** may block as `device_mut` does, but without gaps it uploads only partly covered
    /// granules.
    pub fn device_overwrite<'a>(
        &'a mut self,
        queue: &'a Queue<impl Handle>,
    ) -> Result<DeviceMut<'a, T, K::Handle>> {
        self.map_device_mut(Contents::Discard, queue).wait()
    }

    /// [`device_mut`](Self::device_mut) or [`device_overwrite`](Self::device_overwrite), as an
    /// operation that can be awaited, polled or tried.
    ///
    /// **Cost:** may block when it is waited for, as `device_mut` does.
    pub fn map_device_mut<'a>(
        &'a mut self,
        contents: Contents,
        queue: &'a Queue<impl Handle>,
    ) -> Pending<impl Operation<Output = DeviceMut<'a, T, K::Handle>>> {
        let contents = self.sparing_gaps(contents);
        self.span.map_device_mut(..self.layout.extent(), contents, queue)
    }
}
