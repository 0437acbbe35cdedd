//! A race whose entrants can fail, and get ready outside the timing.

use std::array;
use std::cell::RefCell;

use hetmem_bench::{is_timed, race};

use crate::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Prepare,
    Timed,
}

pub type Entrant<'a> = &'a mut dyn FnMut(Phase) -> Result<()>;

/// Waking a driver's thread now and then goes very well, so the best of thousands is mere luck.
const ROUNDS_IN_A_HEAT: usize = 50;

/// Each entrant's best time in seconds, in its median heat; or the first failure.
pub fn best_seconds<const N: usize>(rounds: usize, entrants: [Entrant<'_>; N]) -> Result<[f64; N]> {
    let (entrants, failure) = (entrants.map(RefCell::new), &RefCell::new(None));
    let mut turns = Vec::new();
    for entrant in &entrants {
        turns.extend([Phase::Prepare, Phase::Timed].map(|phase| {
            move || {
                if let Err(error) = entrant.borrow_mut()(phase) {
                    failure.borrow_mut().get_or_insert(error);
                }
            }
        }));
    }
    let rounds = if is_timed() { rounds } else { 1 };
    let count = rounds.div_ceil(ROUNDS_IN_A_HEAT);
    let mut heats: Vec<_> = (0..count).map(|_| race(rounds / count, &mut turns)).collect();
    let median = array::from_fn(|entrant| {
        let timed = 2 * entrant + 1;
        heats.sort_by_key(|heat| heat[timed]);
        heats[count / 2][timed].as_secs_f64()
    });
    failure.take().map_or(Ok(median), Err)
}

/// An entrant that has nothing to prepare.
pub fn ready(mut work: impl FnMut() -> Result<()>) -> impl FnMut(Phase) -> Result<()> {
    move |phase| if phase == Phase::Timed { work() } else { Ok(()) }
}
