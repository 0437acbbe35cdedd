//! Which side holds each range of a buffer.

/// How the host and the device share a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sharing {
    /// One copy that both sides see: changing sides only waits.
    Coherent,
    /// One copy behind a CPU cache that the device does not see: changing sides cleans or
    /// invalidates cache lines.
    Maintained,
    /// Two copies: changing sides transfers the stale bytes.
    Mirrored,
    /// One copy that only one side may touch at a time: changing sides hands over all of it.
    Exclusive,
}
