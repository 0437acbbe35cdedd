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

/// Each entrant's best time in seconds, or the first failure.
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
    let best = race(if is_timed() { rounds } else { 1 }, &mut turns);
    failure.take().map_or(Ok(array::from_fn(|index| best[2 * index + 1].as_secs_f64())), Err)
}

/// An entrant that has nothing to prepare.
pub fn ready(mut work: impl FnMut() -> Result<()>) -> impl FnMut(Phase) -> Result<()> {
    move |phase| if phase == Phase::Timed { work() } else { Ok(()) }
}
