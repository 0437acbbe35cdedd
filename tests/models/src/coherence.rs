//! The coherence state machine, with tiny range tables.
//!
//! That module is private to the core, so its model and its seeded tests are there too, in
//! `coherence/model`. The core lets the model out only under `--cfg fuzzing`.

use crate::Dice;

/// Panics unless every read sees the last write, and only what must move does.
pub fn check(bytes: &[u8]) {
    let mut dice = Dice::new(bytes);
    hetmem_core::run_coherence_program(&mut |count| dice.below(count));
}
