//! The planner, beside a checker that compares every pair of blocks, and beside brute force.
//!
//! The model tries the planner's private pieces alone, so it and its seeded tests are in the core,
//! in `plan/planner/model`. The core lets it out only under `--cfg fuzzing`.

use crate::Dice;

/// Plans the problem that `bytes` choose, and panics at any answer that is not true.
pub fn check(bytes: &[u8]) {
    let mut dice = Dice::new(bytes);
    hetmem_core::plan::check_planner(&mut |most| dice.within(0..=most));
}
