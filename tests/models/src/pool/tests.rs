use super::run;
use crate::{Dice, bytes_of, seeds};

#[test]
fn seeded_calls_agree_with_the_model() {
    let (mut granted, mut tried) = (0, 0);
    for seed in seeds(40) {
        println!("seed {seed}");
        granted += run(&mut Dice::new(&bytes_of(seed, 4096)));
        tried += 1;
    }
    assert!(tried < 10 || granted > 150 * tried, "only {granted} requests were granted");
}
