//! The host's hold on some bytes, and the slices made from it.
#![allow(unsafe_code)]

use core::ptr::NonNull;

use super::{Access, Acquire, Backed, Patience, RecordId, Window, Work, engine};
use crate::Result;
use crate::backend::{Fault, FaultKind};
use crate::coherence::Mode;

pub const NO_HOST_POINTER: Fault =
    Fault::new(FaultKind::Failed, "mapping").because("the region has no host pointer", 0);

/// Bytes that are current on the host, and that no device work conflicts with.
///
/// It must not outlive the borrow that its [`Window`] stands for.
#[derive(Debug)]
pub struct Lease<'a, H: Backed> {
    start: NonNull<u8>,
    len: usize,
    /// Exclusive or movable memory is told when the lease ends.
    holder: Option<(&'a H, RecordId)>,
}

// SAFETY: a lease is a slice of plain bytes, and a reference to the handle.
unsafe impl<H: Backed + Sync> Send for Lease<'_, H> {}
// SAFETY: as for `Send`; nothing is written through `&self`.
unsafe impl<H: Backed + Sync> Sync for Lease<'_, H> {}

impl<'a, H: Backed> Lease<'a, H> {
    /// `work` is [`Work::Slice`] or [`Work::HostBytes`].
    #[inline]
    pub fn take(
        handle: &'a H,
        window: Window,
        mode: Mode,
        work: Work<'_>,
        patience: Patience,
    ) -> Result<Self> {
        if let Some(start) = engine(handle).lend(&window, mode) {
            return Ok(Self { start, len: window.len(), holder: None });
        }
        Self::acquire(handle, window, mode, work, patience)
    }

    #[cfg_attr(not(target_os = "none"), inline(never))]
    fn acquire(
        handle: &'a H,
        window: Window,
        mode: Mode,
        work: Work<'_>,
        patience: Patience,
    ) -> Result<Self> {
        let grant = engine(handle).acquire(&Access::host(window, mode, work), patience)?;
        let holder = grant.leased.then_some((handle, window.record));
        let lease = Self {
            start: grant.place.host.unwrap_or(NonNull::dangling()),
            len: window.len(),
            holder,
        };
        if grant.place.host.is_none() && lease.len > 0 {
            return Err(NO_HOST_POINTER.into());
        }
        Ok(lease)
    }

    pub fn start(&self) -> NonNull<u8> {
        self.start
    }

    /// Shows `reader` the bytes of a window.
    pub fn read<R>(
        handle: &'a H,
        window: Window,
        patience: Patience,
        reader: impl FnOnce(&[u8]) -> R,
    ) -> Result<R> {
        let lease = Self::take(handle, window, Mode::Read, Work::HostBytes, patience)?;
        // SAFETY: backends initialise host-visible bytes. The window's borrow keeps writers away,
        // and the core writes only bytes that are stale, which these no longer are.
        Ok(reader(unsafe { NonNull::slice_from_raw_parts(lease.start, lease.len).as_ref() }))
    }

    /// Has `writer` replace all the bytes of a window.
    pub fn overwrite(
        handle: &'a H,
        window: Window,
        patience: Patience,
        writer: impl FnOnce(&mut [u8]),
    ) -> Result<()> {
        Self::write(handle, window, Mode::Overwrite, patience, writer)
    }

    /// Has `writer` change the bytes of a window, in a mode that writes.
    pub fn write(
        handle: &'a H,
        window: Window,
        mode: Mode,
        patience: Patience,
        writer: impl FnOnce(&mut [u8]),
    ) -> Result<()> {
        let lease = Self::take(handle, window, mode, Work::HostBytes, patience)?;
        // SAFETY: initialised as for `read`. The window's borrow is unique, and all device work
        // on these bytes has finished.
        writer(unsafe { NonNull::slice_from_raw_parts(lease.start, lease.len).as_mut() });
        Ok(())
    }

    /// Copies between windows of one length, which may overlap.
    pub fn copy(handle: &'a H, to: Window, from: Window, patience: Patience) -> Result<()> {
        // The source comes first, so that overwriting the target cannot drop any of it.
        let source = Self::take(handle, from, Mode::Read, Work::HostBytes, patience)?;
        let target = Self::take(handle, to, Mode::Overwrite, Work::HostBytes, patience)?;
        // SAFETY: the source may be read and the target written, as above; no reference is made,
        // and `copy_from` allows overlap.
        unsafe { target.start.copy_from(source.start, source.len.min(target.len)) };
        Ok(())
    }
}

impl<H: Backed> Drop for Lease<'_, H> {
    #[inline]
    fn drop(&mut self) {
        if let Some((handle, record)) = self.holder {
            engine(handle).end_lease(record);
        }
    }
}
