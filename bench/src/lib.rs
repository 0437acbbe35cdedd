//! What the benchmarks share: a fair race, and a way to report it.

use std::time::{Duration, Instant};

/// Runs the entrants in turn, `rounds` times over, and gives each one's best time.
///
/// Taking turns spreads other load on the machine over all entrants, and the minimum discards it.
pub fn race(rounds: usize, entrants: &mut [impl FnMut()]) -> Vec<Duration> {
    let mut best = vec![Duration::MAX; entrants.len()];
    for _ in 0..rounds {
        for (entrant, best) in entrants.iter_mut().zip(&mut best) {
            let start = Instant::now();
            entrant();
            *best = start.elapsed().min(*best);
        }
    }
    best
}

/// The bound that a figure should keep.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    /// This much or more.
    AtLeast(f64),
    /// This much or less.
    AtMost(f64),
}

/// Prints a figure beside its target, and whether it meets it.
pub fn report(what: &str, figure: f64, target: Target) {
    let (relation, bound, met) = match target {
        Target::AtLeast(bound) => ("at least", bound, figure >= bound),
        Target::AtMost(bound) => ("at most", bound, figure <= bound),
    };
    let verdict = if met { "met" } else { "MISSED" };
    println!("{what:<56}{figure:>8.4}  {relation} {bound:.3}: {verdict}");
}
