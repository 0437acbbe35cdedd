use std::println;

use super::*;

fn chooser(seed: u64) -> impl FnMut(u64) -> u64 {
    let mut rng = fastrand::Rng::with_seed(seed);
    move |most| rng.u64(..=most)
}

fn patient() -> Planner<'static> {
    Planner::new().threads(1).time(Duration::MAX)
}

#[test]
fn every_answer_is_true() {
    for seed in 0..400 {
        println!("seed {seed}");
        check(&mut chooser(seed));
    }
}

#[test]
fn brute_force_settles_many_problems_that_need_more_than_their_peak() {
    let needs_a_proof = |&seed: &u64| {
        let (blocks, _) = problems::choose(&mut Dice(&mut chooser(seed)));
        blocks.len() <= SETTLED
            && *reference::brute_force(&blocks).start() > reference::peak(&blocks)
    };
    let count = (0..200).filter(needs_a_proof).count();
    assert!(count >= 10, "{count}");
}

#[test]
fn cut_rectangles_are_put_together_again_and_always_in_the_same_way() {
    for seed in 0..20 {
        let blocks = problems::cut_rectangle(100, 1 << 20, &mut Dice(&mut chooser(seed)));
        let plan = patient().plan(&blocks).unwrap();
        assert_eq!(reference::height(&blocks, plan.offsets()), Ok(1 << 20), "seed {seed}");
        assert_eq!(patient().plan(&blocks), Ok(plan), "seed {seed}");
    }
}
