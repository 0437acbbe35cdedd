//! How one granule moves from state to state, for each kind of sharing.

use super::{Layout, Sharing, Side};

/// Where the contents of a range are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Holding {
    /// Any bytes will do; the first side to look decides which.
    Unspecified,
    /// Zeros that have not been written anywhere.
    Zero,
    /// The same, with the previous owner's lines gone from the cache.
    ZeroUncached,
    /// Zeros that have been written to the host half only.
    ZeroOnHost,
    /// Zeros that have been written to the device half only.
    ZeroOnDevice,
    /// The host is newer.
    Host,
    /// The device is newer.
    Device,
    /// Both sides see the contents.
    Both,
}

impl Holding {
    pub fn is_zero(self) -> bool {
        matches!(self, Self::Zero | Self::ZeroUncached | Self::ZeroOnHost | Self::ZeroOnDevice)
    }
}

/// Work that brings a range up to date on one side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Upload,
    Download,
    Clean,
    Invalidate,
    ZeroHost,
    ZeroDevice,
    HandOver,
    TakeBack,
}

/// The next move towards `side` using a range, or `None` if it already can. Unless `keep`, the
/// contents are about to be overwritten.
#[inline]
pub fn prepare(
    layout: &Layout,
    holding: Holding,
    side: Side,
    keep: bool,
) -> Option<(Option<Step>, Holding)> {
    use Holding::*;

    let (step, then) = match layout.sharing {
        // Overwriting skips transfers but no cache maintenance: a dirty line could still be
        // evicted over the device's data, and a stale one could change under the host's slice.
        Sharing::Maintained => match (holding, side) {
            (Zero, _) => (Step::Invalidate, ZeroUncached),
            (ZeroUncached, _) if keep => (Step::ZeroHost, Host),
            (Unspecified | Device, Side::Host) => (Step::Invalidate, Both),
            (Unspecified, Side::Device) => (Step::Clean, Device),
            (Host, Side::Device) => (Step::Clean, Both),
            _ => return None,
        },
        _ if !keep => return None,
        _ if holding == Unspecified => return Some((None, after_write(layout.sharing, side))),
        Sharing::Mirrored => match (holding, side) {
            (Zero, Side::Host) => (Step::ZeroHost, ZeroOnHost),
            (Zero, Side::Device) => (Step::ZeroDevice, ZeroOnDevice),
            (ZeroOnDevice, Side::Host) => (Step::ZeroHost, Both),
            (ZeroOnHost, Side::Device) => (Step::ZeroDevice, Both),
            (Device, Side::Host) => (Step::Download, Both),
            (Host, Side::Device) => (Step::Upload, Both),
            _ => return None,
        },
        Sharing::Coherent | Sharing::Exclusive => match (holding, side) {
            (Zero, Side::Device) if layout.device_fills => (Step::ZeroDevice, Both),
            (Zero, _) => (Step::ZeroHost, Both),
            _ => return None,
        },
    };
    Some((Some(step), then))
}

/// What a range holds once `side` has written it.
#[inline]
pub fn after_write(sharing: Sharing, side: Side) -> Holding {
    match (sharing, side) {
        (Sharing::Coherent | Sharing::Exclusive, _) => Holding::Both,
        (_, Side::Host) => Holding::Host,
        (_, Side::Device) => Holding::Device,
    }
}

/// What a range of a mirrored buffer holds once the half on `side` has gone.
pub fn without_half(holding: Holding, side: Side) -> Holding {
    match (holding, side) {
        (Holding::Both, Side::Device) => Holding::Host,
        (Holding::Both, Side::Host) => Holding::Device,
        (Holding::ZeroOnDevice, Side::Device) | (Holding::ZeroOnHost, Side::Host) => Holding::Zero,
        _ => holding,
    }
}

/// What a maintained range holds once the host has copied it to other cache lines.
pub fn in_new_lines(holding: Holding) -> Holding {
    match holding {
        Holding::Device | Holding::Both => Holding::Host,
        Holding::ZeroUncached => Holding::Zero,
        _ => holding,
    }
}

/// Whether the rules can ever lead to `holding`.
pub fn is_possible(sharing: Sharing, holding: Holding) -> bool {
    match holding {
        Holding::Unspecified | Holding::Zero | Holding::Both => true,
        Holding::ZeroUncached => sharing == Sharing::Maintained,
        Holding::ZeroOnHost | Holding::ZeroOnDevice => sharing == Sharing::Mirrored,
        Holding::Host | Holding::Device => {
            matches!(sharing, Sharing::Maintained | Sharing::Mirrored)
        }
    }
}
