//! What a program can tell a driver about where memory will be used.
//!
//! A backend answers a variant that it does not know with `Fault::unsupported`.

/// Where a prefetch goes, or what advice is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Destination {
    /// The CPU.
    Host,
    /// The memory's own device.
    Device,
    /// Another device of the same driver, by its ordinal.
    Peer(u32),
}

/// How memory that the driver migrates is going to be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Advice {
    /// It is seldom written, so each reader may keep a copy.
    ReadMostly,
    /// It should stay there, and be reached remotely from elsewhere.
    PreferredLocation(Destination),
    /// It should always be mapped there, wherever it lives.
    AccessedBy(Destination),
}

/// A change to the advice on a range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AdviceChange {
    /// Gives this advice.
    Set(Advice),
    /// Withdraws it.
    Unset(Advice),
    /// Withdraws all advice, because the block is going to another owner.
    Clear,
}
