//! Seeded tensors on every profile.

use std::panic::catch_unwind;

use hetmem::sim::Profile;

use super::world::World;
use super::{BY_SIZE, EXTREMES, Trial};
use crate::{Dice, bytes_of, seeds};

/// Enough for every trial.
const BYTES: usize = 4096;

/// How many operations finished, and how many stopped early.
fn run(trials: &[Trial], hostile: bool) -> (usize, usize) {
    let (mut finished, mut stopped) = (0, 0);
    for (number, profile) in (0..).zip(Profile::all()) {
        // Mirrored memory has the most ways to go.
        for seed in seeds(if profile == Profile::Discrete { 160 } else { 40 }) {
            let counts = catch_unwind(|| {
                let bytes = bytes_of(seed << 3 | number, BYTES);
                let mut world = World::new(profile, hostile, Dice::new(&bytes));
                trials.iter().for_each(|trial| trial(&mut world));
                world.audit();
                (world.finished, world.stopped)
            });
            let counts = counts.unwrap_or_else(|_| panic!("seed {seed} on {profile}"));
            (finished, stopped) = (finished + counts.0, stopped + counts.1);
        }
    }
    println!("{finished} operations finished, and {stopped} stopped early");
    (finished, stopped)
}

#[test]
fn slices_match_the_model() {
    assert_eq!(run(&BY_SIZE, false).1, 0);
}

#[test]
fn a_failed_or_abandoned_write_leaves_each_byte_old_or_new() {
    let (finished, stopped) = run(&BY_SIZE, true);
    assert!(stopped > finished / 10 && finished > stopped);
}

#[test]
fn extreme_shapes_and_slices_work_or_name_their_fault() {
    assert!(run(&EXTREMES.repeat(4), false).0 > 0);
}

#[test]
fn any_bytes_are_tensors() {
    for seed in seeds(40) {
        super::check(&bytes_of(seed, seed as usize % 40 * 8));
    }
}
