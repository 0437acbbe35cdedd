//! Tensors and their slices, beside plain lists of where each element is.

mod extremes;
mod generate;
mod properties;
#[cfg(test)]
mod tests;
mod world;

use extremes::provoke;
use hetmem::sim::Profile;
use properties::exercise;
use world::World;

use crate::Dice;

type Trial = fn(&mut World<'_>);

const BY_SIZE: [Trial; 8] = [
    exercise::<u8>,
    exercise::<u16>,
    exercise::<[u8; 3]>,
    exercise::<f32>,
    exercise::<u64>,
    exercise::<[f32; 3]>,
    exercise::<u128>,
    exercise::<()>,
];

/// Elements of no size are what lets an enormous shape exist.
const EXTREMES: [Trial; 2] = [provoke::<()>, provoke::<u64>];

const MOST_TRIALS: usize = 8;

/// Makes, slices, reads and writes the tensors that `bytes` spell, and panics where they and the
/// model disagree.
pub fn check(bytes: &[u8]) {
    let mut dice = Dice::new(bytes);
    let (profile, hostile) = (dice.pick(&Vec::from_iter(Profile::all())), dice.one_in(3));
    let mut world = World::new(profile, hostile, dice);
    for _ in 0..MOST_TRIALS {
        let trials: &[Trial] = if world.dice.one_in(3) { &EXTREMES } else { &BY_SIZE };
        world.dice.pick(trials)(&mut world);
        if world.dice.is_spent() {
            break;
        }
    }
    world.audit();
}
