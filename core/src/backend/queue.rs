//! The names of queues, and of points in their work.

/// Names one in-order queue of a backend.
///
/// Indices are small and dense. The first [`BUILT_IN`](Self::BUILT_IN) are the core's own, and the
/// rest are [opened](super::Backend::open_queue) as they are needed.
///
/// **Cost:** never blocks; every method takes constant time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueId(pub(crate) u16);

impl QueueId {
    /// The core's own queue for downloads, so that they never wait behind later work.
    pub const DOWNLOADS: Self = Self(0);
    /// The core's own queue for uploads, fills and copies that name no queue.
    pub const TRANSFERS: Self = Self(1);
    /// How many queues a backend has open from the start: the two above.
    pub const BUILT_IN: usize = 2;

    /// The queue with this index.
    pub const fn new(index: u16) -> Self {
        Self(index)
    }

    /// The position of this queue in a table.
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

/// A point in the work of one queue: everything submitted to `queue` before `value` was recorded.
///
/// **Cost:** never blocks; every method takes constant time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Mark {
    /// The queue on whose timeline the point lies.
    pub queue: QueueId,
    /// What the backend [recorded](super::Backend::record). Zero is always complete.
    pub value: u64,
}

impl Mark {
    /// The point `value` on `queue`.
    pub const fn new(queue: QueueId, value: u64) -> Self {
        Self { queue, value }
    }
}
