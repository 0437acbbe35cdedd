//! Ways in for hetmem's own models, which try the planner's pieces alone. This is not stable.

use std::vec::Vec;

use fastrand::Rng;

use super::parts::Problem;
pub use super::search::Verdict;
use super::search::{DeadEnds, Search};
use super::worker::Turn;
use super::{Block, Plan, PlanError, Planner};
use crate::Align;
use crate::plan::Table;

/// Gives each thread at most this many turns: a limit that, unlike the clock, repeats exactly.
pub fn with_turns(planner: Planner<'_>, turns: u64) -> Planner<'_> {
    Planner { turns, ..planner }
}

/// What the exact search makes of each arena in turn, in at most `runs` runs for a part, with no
/// heuristic to hide a plan that it misses. What it learns from one arena it keeps for the next.
pub fn search_alone(blocks: &[Block], arenas: &[u64], runs: u64, seed: u64) -> Vec<Verdict> {
    let Some(problem) = Problem::new(blocks) else {
        return arenas.iter().map(|_| Verdict::Impossible).collect();
    };
    let turn = &mut Turn { rng: &mut Rng::with_seed(seed), threads: 1, stop: &mut || false };
    let mut searches: Vec<_> = problem.parts.iter().map(Search::new).collect();
    let dead_ends = &mut DeadEnds::new(1);
    let attempt = |&arena: &u64| {
        if problem.settled_height > arena.into() {
            return Verdict::Impossible;
        }
        let mut of_parts = Vec::new();
        for search in &mut searches {
            let mut verdicts = (0..runs).map(|_| search.run(arena, dead_ends, turn));
            match verdicts.find(|verdict| *verdict != Verdict::Unknown) {
                Some(Verdict::Plan(offsets)) => of_parts.push(offsets),
                other => return other.unwrap_or(Verdict::Unknown),
            }
        }
        Verdict::Plan(problem.offsets_in_bytes(&of_parts))
    };
    arenas.iter().map(attempt).collect()
}

/// The final check, on a plan that the planner did not make.
pub fn verify(
    blocks: &[Block],
    offsets: &[u64],
    arena: u64,
    lower_bound: u64,
) -> Result<(), PlanError> {
    let (blocks, offsets) = (blocks.to_vec(), offsets.to_vec());
    super::verify::verify(&Plan { blocks, offsets, arena, lower_bound })
}

/// The check that an arena makes of its table, on a heap with this alignment.
pub fn check_table<const N: usize>(table: &Table<N>, align: Align) -> crate::Result<()> {
    table.check(align)
}
