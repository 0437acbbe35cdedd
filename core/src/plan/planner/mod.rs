//! The planner: what goes in, what comes out, and the order of the work.
//!
//! A problem is cut into independent [`parts`], and each gets a first plan from [`online`] best
//! fit. A [`team`] of threads then lowers whichever part is tallest, each [`worker`] by turns
//! with [`reorder`], [`crux`] and the exact [`search`]. Nothing is returned before [`verify`] has
//! passed it.

mod crux;
mod error;
mod first_fit;
#[cfg(any(test, fuzzing))]
pub mod model;
mod online;
mod parts;
mod reorder;
mod search;
mod source;
mod team;
#[cfg(test)]
mod tests;
mod verify;
mod worker;

use core::fmt;
use core::num::NonZeroUsize;
use core::ops::Range;
use std::boxed::Box;
use std::thread;
use std::time::{Duration, Instant};
use std::vec::Vec;

use crate::Align;
pub use error::PlanError;
use parts::Problem;
use team::Team;

/// A block that needs an offset.
///
/// **Cost:** never blocks; every method takes constant time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Block {
    /// When it is live, in any unit. A block that starts as another ends may take its bytes.
    pub lifetime: Range<u64>,
    /// Its bytes.
    pub size: u64,
    /// What its offset must be a multiple of.
    pub align: Align,
}

impl Block {
    /// A block that may start at any offset.
    pub const fn new(lifetime: Range<u64>, size: u64) -> Self {
        Self { lifetime, size, align: Align::ONE }
    }

    /// The same block, at a multiple of `align`.
    #[must_use]
    pub const fn aligned(self, align: Align) -> Self {
        Self { align, ..self }
    }

    /// Whether it needs no memory, having no bytes or no lifetime. Such a block gets offset 0.
    pub fn is_empty(&self) -> bool {
        self.size == 0 || self.lifetime.is_empty()
    }
}

/// Offsets at which no two blocks that are live together share a byte.
///
/// **Cost:** never blocks; every method but [`to_rust`](Self::to_rust) takes constant time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    blocks: Vec<Block>,
    offsets: Vec<u64>,
    arena: u64,
    lower_bound: u64,
}

impl Plan {
    /// Each block's offset, in the order in which the blocks were given.
    pub fn offsets(&self) -> &[u64] {
        &self.offsets
    }

    /// The bytes that the plan needs: the end of its highest block.
    pub fn arena_bytes(&self) -> u64 {
        self.arena
    }

    /// No plan needs fewer bytes than this. It is at least the most bytes live at once.
    pub fn lower_bound(&self) -> u64 {
        self.lower_bound
    }

    /// Whether it is proved that no plan has a smaller arena.
    pub fn is_optimal(&self) -> bool {
        self.arena == self.lower_bound
    }
}

/// How far the planner has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The time since it began.
    pub elapsed: Duration,
    /// The smallest arena so far, unless none fits in 64 bits.
    pub arena_bytes: Option<u64>,
    /// No plan needs fewer bytes than this.
    pub lower_bound: u64,
}

/// Finds a [`Plan`].
///
/// ```
/// # use hetmem_core as hetmem;
/// use hetmem::plan::{Block, Planner};
///
/// let blocks = [Block::new(0..2, 300), Block::new(1..3, 100), Block::new(2..3, 500)];
/// let plan = Planner::new().plan(&blocks)?;
/// assert_eq!(plan.arena_bytes(), 600);
/// assert!(plan.is_optimal());
/// # Ok::<(), hetmem::plan::PlanError>(())
/// ```
///
/// **Cost:** never blocks; every method but [`plan`](Self::plan) takes constant time.
#[must_use]
pub struct Planner<'a> {
    capacity: Option<u64>,
    time: Duration,
    /// The most turns that each thread takes: a limit that, unlike the clock, tests can repeat.
    turns: u64,
    threads: Option<NonZeroUsize>,
    progress: Box<dyn FnMut(Progress) + 'a>,
}

impl<'a> Planner<'a> {
    /// A planner that looks for the smallest arena, on all cores, for at most 10 seconds.
    pub fn new() -> Self {
        let time = Duration::from_secs(10);
        Self { capacity: None, time, turns: u64::MAX, threads: None, progress: Box::new(|_| ()) }
    }

    /// Stops at the first plan that fits in `bytes`, and fails if there is none.
    pub fn capacity(self, bytes: u64) -> Self {
        Self { capacity: Some(bytes), ..self }
    }

    /// Stops searching after `time`. Even with none there is a first plan, which takes about as
    /// long as sorting the blocks a few times.
    pub fn time(self, time: Duration) -> Self {
        Self { time, ..self }
    }

    /// Uses at most this many threads, the caller's included; 0 means one for each core. With one
    /// thread, a search that ends before its time always gives the same plan.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: NonZeroUsize::new(threads), ..self }
    }

    /// Calls `report` on the caller's thread, about ten times a second while the search lasts.
    pub fn progress(self, report: impl FnMut(Progress) + 'a) -> Self {
        Self { progress: Box::new(report), ..self }
    }

    /// Gives each block an offset. Returns once the plan is optimal, the capacity is met or proved
    /// too small, or the time is up.
    ///
    /// **Cost:** may block for all of its [`time`](Self::time), with every [thread](Self::threads)
    /// busy. The first plan and the final check come on top. Each thread's use of the heap grows
    /// with the number of blocks.
    ///
    /// # Errors
    /// If a lifetime is reversed, or if no plan is found that fits in the capacity, or without one
    /// in 64 bits.
    pub fn plan(&mut self, blocks: &[Block]) -> Result<Plan, PlanError> {
        let began = Instant::now();
        let reversed = |block: &Block| block.lifetime.start > block.lifetime.end;
        if let Some(block) = blocks.iter().position(reversed) {
            return Err(PlanError::Reversed { block });
        }
        let capacity = self.capacity.unwrap_or(u64::MAX);
        let impossible = |bound: u128| PlanError::Impossible {
            capacity,
            lower_bound: u64::try_from(bound).ok(),
        };
        let problem = Problem::new(blocks).ok_or(impossible(u128::MAX))?;
        let threads = self.threads.or_else(|| thread::available_parallelism().ok());
        let team = Team::new(&problem, self.capacity, began, self.time, self.turns);
        let found = team.run(threads.map_or(1, NonZeroUsize::get), &mut self.progress);

        let lower_bound = u64::try_from(found.lower_bound).ok().filter(|&bound| bound <= capacity);
        let lower_bound = lower_bound.ok_or(impossible(found.lower_bound))?;
        let arena = match u64::try_from(found.arena).ok() {
            Some(arena) if arena <= capacity => arena,
            arena_bytes => return Err(PlanError::OutOfTime { capacity, arena_bytes, lower_bound }),
        };
        let offsets = problem.offsets_in_bytes(&found.offsets);
        let plan = Plan { blocks: blocks.to_vec(), offsets, arena, lower_bound };
        verify::verify(&plan)?;
        Ok(plan)
    }
}

impl Default for Planner<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Planner<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Planner")
            .field("capacity", &self.capacity)
            .field("time", &self.time)
            .field("threads", &self.threads)
            .finish_non_exhaustive()
    }
}
