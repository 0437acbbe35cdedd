//! A trace as a problem for [`hetmem_core::plan`].

use hetmem_core::Align;
use hetmem_core::plan::Block;

use crate::trace::{self, Trace};

/// The trace's blocks in file order, each at a multiple of `align` and of its own alignment.
///
/// ```
/// use hetmem_core::{Align, plan::Planner};
/// use hetmem_cli::{plan, trace::Trace};
///
/// let trace = Trace::parse("example", b"id,lower,upper,size\na,-1,2,100\nb,2,3,60\n")?;
/// assert_eq!(Planner::new().plan(&plan::blocks(&trace, Align::ONE))?.offsets(), [0, 0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn blocks(trace: &Trace, align: Align) -> Vec<Block> {
    // A trace's clock can span more than 64 bits, and only the order of its times matters.
    let mut times: Vec<_> = trace.blocks().iter().flat_map(|b| [b.lower, b.upper]).collect();
    times.sort_unstable();
    let rank = |time| times.partition_point(|&earlier| earlier < time) as u64;
    let block = |b: &trace::Block| {
        Block::new(rank(b.lower)..rank(b.upper), b.size).aligned(align.max(b.align))
    };
    trace.blocks().iter().map(block).collect()
}
