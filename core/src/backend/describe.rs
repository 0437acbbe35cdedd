//! What a backend has to offer, as plain data.

use crate::{Align, Sharing};

/// What an allocation is for. Each device maps an intent to the memory that suits it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Intent {
    /// Both sides use it, in whichever way is fastest on this device.
    #[default]
    Plain,
    /// Page-locked host memory, which the device reads in place if it is [`Flags::MAPPED`].
    Pinned,
    /// One copy that both sides address: managed memory, SVM or a mapped object.
    Unified,
    /// The device's own memory. The host reaches it through copies, never through slices.
    DeviceOnly,
}

bitflags::bitflags! {
    /// Properties that an allocation may require or prefer, and that a buffer reports.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Flags: u16 {
        /// The host's bytes are page-locked.
        const PINNED = 1;
        /// Every context of the driver treats the memory as pinned.
        const PORTABLE = 1 << 1;
        /// The device addresses the host's bytes in place.
        const MAPPED = 1 << 2;
        /// Host writes bypass the cache, and host reads are slow. Given only when asked for.
        const WRITE_COMBINED = 1 << 3;
        /// The host's accesses are cached.
        const HOST_CACHED = 1 << 4;
        /// The sharing is [`Sharing::Coherent`].
        const COHERENT = 1 << 5;
        /// There is one copy of the bytes: the sharing is not [`Sharing::Mirrored`].
        const UNIFIED = 1 << 6;
        /// The owner allows the buffer's address to change while it is idle.
        const MOVABLE = 1 << 7;
        /// The buffer shares a region with others.
        const POOLED = 1 << 8;
        /// The buffer has a region to itself.
        const DEDICATED = 1 << 9;
        /// The buffer is foreign memory, used in place.
        const IMPORTED = 1 << 10;
        /// The buffer is a copy that stands in for foreign memory.
        const BOUNCED = 1 << 11;
        /// The buffer has its place from a [plan](crate::plan::Arena).
        const PLANNED = 1 << 12;
    }
}

bitflags::bitflags! {
    /// What no device of some type has. The core leaves out the code for it, which saves flash.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Lacks: u8 {
        /// It neither copies nor fills, so its heaps are coherent or maintained, and do not migrate.
        const COPY_ENGINE = 1;
        /// Its heaps are all [fixed](Heap::fixed).
        const GROWTH = 1 << 1;
        /// It never reports [`FaultKind::Lost`](super::FaultKind::Lost), and never unwinds.
        const LOSS = 1 << 2;
        /// Its queues are only counters: opening one changes nothing, and is safe at any time.
        const NATIVE_QUEUES = 1 << 3;
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Flags {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "Flags({=u16:#b})", self.bits());
    }
}

/// Which of a memory's two budgets a heap counts against.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Budget {
    /// The device's memory, and everything else where both sides share one DRAM.
    Device,
    /// Host memory beside a device that has its own.
    Host,
}

/// A device's name, capacity and abilities.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Device<'a> {
    /// The backend's name, such as `opencl`.
    pub backend: &'a str,
    /// The device's name.
    pub name: &'a str,
    /// Bytes of device memory: the default for [`Budget::Device`].
    pub capacity: u64,
    /// Bytes of host memory that may be pinned: the default for [`Budget::Host`].
    pub host_capacity: u64,
    /// The longest pattern that the device fills with, or zero if it neither fills nor copies.
    /// Then the host does both, and no heap can be mirrored or exclusive.
    pub fill_pattern: u32,
    /// Whether a caller that blocks needs no staging, because the backend can
    /// [`upload`](super::Backend::upload) and [`download`](super::Backend::download).
    pub copies_slices: bool,
}

impl<'a> Device<'a> {
    /// A device that has no copy engine and no limit on pinned memory.
    pub const fn new(backend: &'a str, name: &'a str, capacity: u64) -> Self {
        Self {
            backend,
            name,
            capacity,
            host_capacity: u64::MAX,
            fill_pattern: 0,
            copies_slices: false,
        }
    }

    /// The device copies, and fills with patterns of up to `fill_pattern` bytes.
    #[must_use]
    pub const fn with_copy_engine(mut self, fill_pattern: u32) -> Self {
        self.fill_pattern = fill_pattern;
        self
    }

    /// The device copies to and from any host memory, in calls that block.
    #[must_use]
    pub const fn copying_slices(mut self) -> Self {
        self.copies_slices = true;
        self
    }

    /// At most `bytes` of host memory may be pinned.
    #[must_use]
    pub const fn with_host_capacity(mut self, bytes: u64) -> Self {
        self.host_capacity = bytes;
        self
    }

    /// Whether the device copies and fills by itself.
    pub const fn has_copy_engine(&self) -> bool {
        self.fill_pattern != 0
    }
}

/// One kind of memory that a backend offers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Heap {
    /// The name by which an allocation can ask for it, such as `SRAM4`.
    pub name: &'static str,
    /// How the two sides share it. The regions of a mirrored heap are the device's halves; the
    /// host's come from the staging heap.
    pub sharing: Sharing,
    /// What every block's start and size are multiples of. Where the sharing is maintained this
    /// is the cache's writeback granule.
    pub align: Align,
    /// What its buffers report. For a mirrored heap this describes the host halves too.
    pub flags: Flags,
    /// The budget that it counts against.
    pub budget: Budget,
    /// The most bytes that one region can hold.
    pub largest_region: u64,
    /// The highest device address that any of its bytes can have.
    pub last_address: u64,
    /// Whether it is one region of `largest_region` bytes, obtained without a driver and kept.
    pub fixed: bool,
    /// Whether host halves and staged copies come from here. Such a heap is coherent.
    pub staging: bool,
    /// Whether the driver moves its pages on demand, and can be asked to move them early.
    pub migrates: bool,
    /// Whether it serves only allocations that name it.
    pub by_name_only: bool,
    intents: u8,
}

impl Heap {
    /// A heap that grows without limit against the device's budget, and serves no intent yet.
    pub const fn new(name: &'static str, sharing: Sharing, align: Align) -> Self {
        let flags = match sharing {
            Sharing::Coherent => Flags::COHERENT.union(Flags::UNIFIED),
            Sharing::Maintained | Sharing::Exclusive => Flags::UNIFIED,
            Sharing::Mirrored => Flags::empty(),
        };
        Self {
            name,
            sharing,
            align,
            flags,
            budget: Budget::Device,
            largest_region: u64::MAX,
            last_address: u64::MAX,
            fixed: false,
            staging: false,
            migrates: false,
            by_name_only: false,
            intents: 0,
        }
    }

    /// Allocations with these intents may come from here, so the device can work on it.
    #[must_use]
    pub const fn serving(mut self, mut intents: &[Intent]) -> Self {
        while let [intent, rest @ ..] = intents {
            self.intents |= 1 << *intent as u8;
            intents = rest;
        }
        self
    }

    /// Adds to the flags that the sharing implies.
    #[must_use]
    pub const fn with_flags(mut self, flags: Flags) -> Self {
        self.flags = self.flags.union(flags);
        self
    }

    /// Counts the heap against `budget`.
    #[must_use]
    pub const fn with_budget(mut self, budget: Budget) -> Self {
        self.budget = budget;
        self
    }

    /// No region can hold more than `bytes`.
    #[must_use]
    pub const fn with_largest_region(mut self, bytes: u64) -> Self {
        self.largest_region = bytes;
        self
    }

    /// No byte has a device address above `address`.
    #[must_use]
    pub const fn with_last_address(mut self, address: u64) -> Self {
        self.last_address = address;
        self
    }

    /// The heap is one region of `bytes` bytes.
    #[must_use]
    pub const fn fixed(mut self, bytes: u64) -> Self {
        self.fixed = true;
        self.with_largest_region(bytes)
    }

    /// Host halves and staged copies come from here.
    #[must_use]
    pub const fn staging(mut self) -> Self {
        self.staging = true;
        self
    }

    /// The driver moves its pages on demand, and can be asked to move them early.
    #[must_use]
    pub const fn migrating(mut self) -> Self {
        self.migrates = true;
        self
    }

    /// It serves only allocations that name it.
    #[must_use]
    pub const fn by_name_only(mut self) -> Self {
        self.by_name_only = true;
        self
    }

    /// Whether allocations with this intent may come from here.
    pub const fn serves(&self, intent: Intent) -> bool {
        self.intents & (1 << intent as u8) != 0
    }
}
