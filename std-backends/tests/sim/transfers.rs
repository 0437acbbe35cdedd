//! Copies and fills between mirrored halves.

use super::*;

#[test]
fn the_right_sequence_gives_the_right_bytes() {
    for sim in seeds(Profile::Discrete).chain(seeds(Profile::Jetson)) {
        assert_eq!(mirrored_round_trip(&sim), [0x12; 512]);
        assert_eq!(sim.misuses(), []);
    }
}

#[test]
fn a_missing_copy_gives_wrong_bytes() {
    for step in [Omit::Upload, Omit::Download] {
        for sim in seeds(Profile::Discrete) {
            unsafe { sim.omit(step) };
            assert_ne!(mirrored_round_trip(&sim), [0x12; 512]);
        }
    }
}

#[test]
fn a_missing_wait_or_order_is_always_reported_and_mostly_wrong() {
    for (step, rule) in [(Omit::Wait, Rule::Unfinished), (Omit::Order, Rule::Race)] {
        let wrong = seeds(Profile::Discrete).filter(|sim| {
            unsafe { sim.omit(step) };
            let bytes = mirrored_round_trip(sim);
            assert!(rules(sim).contains(&rule));
            bytes != [0x12; 512]
        });
        assert!(wrong.count() > 30);
    }
}

#[test]
fn long_copies_and_fills_cover_exactly_their_range() {
    let sim = Sim::new(Profile::Discrete, 0);
    let len = 200_004;
    let device = region(&sim, "device", 1 << 20).at(12);
    let host = region(&sim, "pinned", 1 << 20);
    poke(host, &vec![9; len + 2]);
    unsafe { sim.fill(A, device, len as u64, &[1, 2, 3, 4]) }.unwrap();
    copy(&sim, A, host.at(1), device, len as u64);
    sync(&sim, A);
    let expected = [vec![9], [1, 2, 3, 4].repeat(len / 4), vec![9]].concat();
    assert!(peek(host, len + 2) == expected);
}
