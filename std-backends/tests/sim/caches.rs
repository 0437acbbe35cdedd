//! Maintained memory.

use super::*;

#[test]
fn the_right_sequence_gives_the_right_bytes() {
    for sim in seeds(Profile::Noncoherent) {
        assert_eq!(maintained_round_trip(&sim), [0x12; 512]);
        assert_eq!(sim.misuses(), []);
        let counters = sim.counters();
        assert_eq!(counters.bytes_cleaned + counters.bytes_invalidated, 1024);
    }
}

#[test]
fn missing_maintenance_gives_wrong_bytes() {
    for step in [Omit::Clean, Omit::Invalidate] {
        for sim in seeds(Profile::Noncoherent) {
            unsafe { sim.omit(step) };
            assert_ne!(maintained_round_trip(&sim), [0x12; 512]);
            assert_eq!(rules(&sim).contains(&Rule::DirtyLines), step == Omit::Clean);
        }
    }
}

#[test]
fn invalidating_before_the_write_is_not_enough() {
    for sim in seeds(Profile::Noncoherent) {
        let place = region(&sim, "cached", 512);
        poke(place, &[0x11; 512]);
        clean(&sim, place, 512);
        invalidate(&sim, place, 512);
        fill(&sim, A, place, 512, 0x22);
        sync(&sim, A);
        assert_ne!(peek(place.at(96), 32), [0x22; 32]);
        // Stale lines are clean, so this must not write them back.
        clean(&sim, place, 512);
        invalidate(&sim, place, 512);
        assert_eq!(peek(place, 512), [0x22; 512]);
        assert_eq!(sim.misuses(), []);
    }
}

#[test]
fn a_dirty_line_is_named_and_can_land_on_the_devices_data() {
    let overwritten = seeds(Profile::Noncoherent).filter(|sim| {
        let place = region(sim, "cached", 512);
        clean(sim, place, 512);
        poke(place.at(70), &[0x11; 8]);
        fill(sim, A, place, 512, 0x22);
        sync(sim, A);
        invalidate(sim, place, 512);
        let [start, end] = [64, 96].map(|offset| place.address.unwrap() + offset);
        let expected = format!("fill at {start:#x}..{end:#x}: dirty cache lines were not cleaned");
        assert_eq!(sim.misuses()[0].to_string(), expected);
        peek(place.at(70), 8) == [0x11; 8]
    });
    assert!((10..40).contains(&overwritten.count()));
}

#[test]
fn a_shared_line_loses_one_sides_write() {
    for sim in seeds(Profile::Noncoherent) {
        let line = region(&sim, "cached", 32);
        clean(&sim, line, 32);
        fill(&sim, A, line.at(4), 20, 0x22);
        poke(line.at(24), &[0xAA; 4]);
        sync(&sim, A);
        invalidate(&sim, line, 32);
        assert!(peek(line.at(4), 20) != [0x22; 20] || peek(line.at(24), 4) != [0xAA; 4]);
    }
}

#[test]
fn storing_the_old_bytes_over_a_stale_line_is_not_lost() {
    for sim in seeds(Profile::Noncoherent) {
        let place = region(&sim, "cached", 64);
        for _ in 0..2 {
            poke(place, &[0x11; 64]);
            clean(&sim, place, 64);
            increment(&sim, A, place, 64);
            sync(&sim, A);
        }
        invalidate(&sim, place, 64);
        assert_eq!(peek(place, 64), [0x12; 64]);
    }
}

#[test]
fn invalidating_is_legal_over_dirty_lines_but_not_under_a_write() {
    let sim = Sim::new(Profile::Noncoherent, 0);
    let place = region(&sim, "cached", 128);
    poke(place, &[1; 128]);
    invalidate(&sim, place, 128);
    fill(&sim, A, place, 64, 0);
    invalidate(&sim, place.at(64), 64);
    assert_eq!(sim.misuses(), []);
    invalidate(&sim, place.at(32), 64);
    assert_eq!(rules(&sim), [Rule::Unfinished]);
    assert_eq!(misused(&sim, place), 32..64);
}

#[test]
fn random_correct_programs_match_a_model() {
    const SIZE: usize = 16 << 10;
    for (seed, sim) in (0..).zip(seeds(Profile::Noncoherent)) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let base = region(&sim, "cached", SIZE as u64);
        let mut model = vec![0; SIZE];
        poke(base, &model);
        for _ in 0..100 {
            let start = rng.usize(..SIZE);
            let end = rng.usize(start + 1..=SIZE);
            let (place, byte) = (base.at(start as u64), rng.u8(..3));
            let first = start as u64 / 32 * 32;
            let lines = (end as u64).next_multiple_of(32) - first;
            model[start..end].fill(byte);
            if rng.bool() {
                poke(place, &model[start..end]);
            } else {
                clean(&sim, base.at(first), lines);
                fill(&sim, A, place, (end - start) as u64, byte);
                sync(&sim, A);
                invalidate(&sim, base.at(first), lines);
            }
            assert!(peek(base, SIZE) == model);
        }
        assert_eq!(sim.misuses(), []);
    }
}
