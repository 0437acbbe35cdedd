//! Programs as plain data. Every value is a valid program: indices wrap, and positions are scaled
//! to the span that they meet.

use std::ops::Range;

use hetmem::sim::Profile;
use hetmem::{Advice, Contents, Intent, Side};

/// The two memories that a program runs on.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub profiles: [Profile; 2],
    pub seed: u64,
    pub tables: Tables,
    pub copy_engine: bool,
    pub ordering: bool,
    pub imports: bool,
    pub lazy: bool,
    pub fill_pattern: u32,
    pub granule: u64,
    pub staging_chunk: u64,
    pub region_size: u64,
    pub budget: Option<u64>,
    /// Whether most buffers are movable, in a budget too small for them all.
    pub pressed: bool,
    /// The share of backend calls that fail.
    pub failure_rate: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tables {
    TwoRanges,
    FourRanges,
    Fixed,
    Roomy,
}

/// One step of a program.
#[derive(Clone, Debug)]
pub enum Op {
    Alloc {
        second_memory: bool,
        len: u16,
        intent: Intent,
        zeroed: bool,
        movable: bool,
        align_log2: u8,
        on_queue: Option<u8>,
        drive: Drive,
    },
    /// Imports host memory that starts `skew` bytes into a cache line.
    Pin {
        len: u16,
        skew: u8,
    },
    /// Hands back one of the imported buffers or their parts.
    HandBack(u8),
    Free(u8),
    SplitOff(u8, At),
    /// Joins the buffer to the part that follows it, if that is alive.
    Join(u8),
    ReleaseHostHalf(u8, Drive),
    Use(u8, Act),
    ReopenQueue(u8),
    Finish(Drive),
    Trim,
    Compact(u16, Drive),
    /// States that the device will use the buffers in turn, which it will not.
    Expect,
    /// The device is lost in this backend call from now.
    Lose(u8),
}

/// Something done to a span.
#[derive(Clone, Debug)]
pub enum Act {
    /// Takes a guard, uses it and lets it go.
    Guard(Guard),
    /// Keeps a reading guard while more are taken.
    Readers(Vec<Guard>),
    /// A kernel that writes under `output`, and reads other buffers.
    Kernel {
        output: Guard,
        inputs: Vec<(u8, Part)>,
    },
    Slice(Part, Box<Act>),
    /// Splits the span, and keeps a guard on one part while acting on the other. With no guard,
    /// that part is the first choice of source for copies and kernels.
    Split {
        at: At,
        keep_left: bool,
        kept: Option<Guard>,
        acts: Vec<Act>,
    },
    CopyToSlice(Part, Drive),
    CopyFromSlice(Part, Drive),
    CopyFrom {
        source: u8,
        from: Part,
        to: At,
        on_queue: Option<u8>,
        drive: Drive,
    },
    CopyWithin {
        from: Part,
        to: At,
        drive: Drive,
    },
    /// Views a part as elements of another type.
    Typed(Part, Element, Typed),
    /// Writes through a raw pointer and marks it; or if `contested`, marks what the other side
    /// has just written.
    Mark {
        part: Part,
        side: Side,
        queue: u8,
        contents: Contents,
        contested: bool,
    },
    /// On a side queue, unless it names one.
    Prefetch(Part, Side, Option<u8>),
    Advise(Part, Advice),
    EnsureOn(Side, Drive),
    Synchronize(Drive),
}

#[derive(Clone, Copy, Debug)]
pub struct Guard {
    pub part: Part,
    pub side: Side,
    pub queue: u8,
    /// `None` only reads.
    pub write: Option<Contents>,
    /// Whether a writer leaves the second half of its range alone.
    pub half: bool,
    pub forget: bool,
    pub drive: Drive,
}

#[derive(Clone, Copy, Debug)]
pub enum Element {
    Bytes1,
    Bytes2,
    Bytes3,
    Bytes4,
    Bytes12,
    Bytes48,
    Bytes2048,
    U32,
    U64,
}

#[derive(Clone, Copy, Debug)]
pub enum Typed {
    /// The value repeats every `period` bytes.
    Fill {
        period: u8,
        on_queue: Option<u8>,
        drive: Drive,
    },
    Get,
    Set,
}

/// How a `Pending` is driven.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Drive {
    Wait,
    Poll,
    Try,
    /// Drops it after this many polls.
    Abandon(u8),
}

/// A position in a span: `.0 / 65535` of the way along, rounded down to a multiple of `1 << .1`.
#[derive(Clone, Copy, Debug)]
pub struct At(pub u16, pub u8);

impl At {
    pub fn within(self, len: usize) -> usize {
        match self {
            Self(u16::MAX, _) => len,
            Self(share, log2) => {
                (len * usize::from(share) / usize::from(u16::MAX)) >> (log2 % 12) << (log2 % 12)
            }
        }
    }
}

/// The range between two positions.
#[derive(Clone, Copy, Debug)]
pub struct Part(pub At, pub At);

impl Part {
    pub fn within(self, len: usize) -> Range<usize> {
        let (a, b) = (self.0.within(len), self.1.within(len));
        a.min(b)..a.max(b)
    }
}
