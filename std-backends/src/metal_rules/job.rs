//! The parameters of the transfer kernel, laid out as `transfer.metal` reads them.

use hetmem_core::backend::{Pitch, Rect};

/// Where a job's rows lie in one buffer, counted from the offset at which that is bound.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Layout {
    pub start: u32,
    pub row: u32,
    pub plane: u32,
}

/// One dispatch. Its numbers have 32 bits, since not every GPU has wider ones.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Job {
    /// One for every four bytes of every row, rounding up.
    pub threads: u32,
    pub width: u32,
    pub rows: u32,
    /// 1 to repeat `pattern` along each row, or 0 to copy.
    pub fills: u32,
    pub to: Layout,
    pub from: Layout,
    pub pattern: [u8; 16],
}

impl Job {
    /// The bytes that its threads cover, from each layout's start.
    pub fn rect(&self) -> Rect {
        let (width, rows) = (u64::from(self.width), u64::from(self.rows));
        let planes = u64::from(self.threads) / width.div_ceil(4) / rows;
        let pitch = |layout: Layout| Pitch::new(layout.row.into(), layout.plane.into());
        Rect::new(width, rows, planes, pitch(self.to), pitch(self.from))
    }
}

#[cfg(any(all(feature = "metal", target_vendor = "apple"), all(test, feature = "opencl")))]
impl Job {
    pub const SOURCE: &str = include_str!("transfer.metal");
    pub const KERNEL: &str = "transfer";
}
