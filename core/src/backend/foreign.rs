//! Memory that a backend did not allocate.

use core::fmt;
use core::ptr::NonNull;

use super::{Backend, Place, QueueId};

/// Describes memory that belongs to someone else: a camera frame, a linker section, or another
/// library's allocation.
///
/// It is only a description. [`Buffer::import`](crate::Buffer::import) makes a buffer of it.
///
/// **Cost:** never blocks; every method takes constant time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Foreign {
    /// Its size in bytes.
    pub len: u64,
    /// Where the host sees it, if it does.
    pub host: Option<NonNull<u8>>,
    /// Where the device sees it, if it already does.
    pub address: Option<u64>,
    /// The driver's handle for it, such as a `cl_mem`.
    pub handle: Option<u64>,
    /// Bytes from the start of the object that `handle` names, or zero without one.
    pub offset: u64,
}

// SAFETY: the pointer is plain data here; whoever imports the memory must argue for it.
unsafe impl Send for Foreign {}
// SAFETY: as for `Send`, and a `Foreign` has no interior mutability.
unsafe impl Sync for Foreign {}

impl Foreign {
    const fn new(len: u64) -> Self {
        Self { len, host: None, address: None, handle: None, offset: 0 }
    }

    /// Host memory that the device does not know yet.
    pub const fn host(start: NonNull<u8>, len: u64) -> Self {
        Self::new(len).with_host(start)
    }

    /// Memory at a device address.
    pub const fn device(address: u64, len: u64) -> Self {
        Self { address: Some(address), ..Self::new(len) }
    }

    /// Memory `offset` bytes into one of the driver's objects.
    pub const fn handle(handle: u64, offset: u64, len: u64) -> Self {
        Self { handle: Some(handle), offset, ..Self::new(len) }
    }

    /// The host sees the same bytes at `start`.
    #[must_use]
    pub const fn with_host(mut self, start: NonNull<u8>) -> Self {
        self.host = Some(start);
        self
    }
}

/// The source of a copy from another device.
///
/// **Cost:** never blocks; every method takes constant time.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Peer<'a> {
    /// The other device.
    pub backend: &'a dyn Backend,
    /// Its queue on which the source is open.
    pub queue: QueueId,
    /// The first byte of the source.
    pub place: Place,
}

impl<'a> Peer<'a> {
    /// The bytes from `place` on, which are open on a `queue` of `backend`.
    pub const fn new(backend: &'a dyn Backend, queue: QueueId, place: Place) -> Self {
        Self { backend, queue, place }
    }
}

impl fmt::Debug for Peer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Peer")
            .field("queue", &self.queue)
            .field("place", &self.place)
            .finish_non_exhaustive()
    }
}
