//! Rectangular copies.

use hetmem_core::backend::{Pitch, Rect};

use super::*;

/// Two planes of three rows of five bytes, from packed to spread out.
const SPREAD: Rect = Rect::new(5, 3, 2, Pitch::new(20, 80), Pitch::new(5, 15));

fn copy_rect(sim: &Sim, queue: QueueId, to: Place, from: Place, rect: Rect) -> Result<(), Fault> {
    unsafe { sim.copy_rect(queue, to, from, &rect) }
}

/// 256 bytes of 0xEE, after the numbers from 0 were spread over them from offset 3.
fn spread() -> Vec<u8> {
    let mut bytes = vec![0xEE; 256];
    for (row, start) in (0..).zip([3, 23, 43, 83, 103, 123]) {
        bytes[start..][..5].copy_from_slice(&[0, 1, 2, 3, 4].map(|byte| 5 * row + byte));
    }
    bytes
}

#[test]
fn one_late_call_moves_only_the_rows() {
    let sim = Sim::new(Profile::Discrete, 0).lazy();
    let (host, device) = (region(&sim, "pinned", 256), region(&sim, "device", 256));
    poke(host, &Vec::from_iter(0..30));
    fill(&sim, A, device, 256, 0xEE);
    sync(&sim, A);
    copy_rect(&sim, A, device.at(3), host, SPREAD).unwrap();
    assert!(sim.is_busy(A));
    let counters = sim.counters();
    assert_eq!((counters.rect_copies, counters.copies, counters.bytes_to_device), (1, 0, 30));
    copy(&sim, A, host, device, 256);
    sync(&sim, A);
    assert_eq!(peek(host, 256), spread());
    assert_eq!(sim.misuses(), []);
}

#[test]
fn gaps_survive_behind_a_cache_but_dirty_rows_are_reported() {
    for sim in seeds(Profile::Noncoherent) {
        let place = region(&sim, "cached", 512);
        poke(place, &[0xEE; 256]);
        poke(place.at(256), &Vec::from_iter(0..30));
        clean(&sim, place, 512);
        copy_rect(&sim, A, place.at(3), place.at(256), SPREAD).unwrap();
        sync(&sim, A);
        invalidate(&sim, place, 256);
        assert_eq!(peek(place, 256), spread());

        poke(place.at(70), &[1]);
        copy_rect(&sim, A, place.at(3), place.at(256), SPREAD).unwrap();
        sync(&sim, A);
        assert_eq!(rules(&sim), []);
        invalidate(&sim, place, 256);
        poke(place.at(124), &[1]);
        copy_rect(&sim, A, place.at(3), place.at(256), SPREAD).unwrap();
        assert_eq!(rules(&sim), [Rule::DirtyLines]);
    }
}

#[test]
fn races_are_judged_by_rows() {
    for (shift, races) in [(5, false), (15, false), (4, true), (16, true), (60, true)] {
        let sim = Sim::new(Profile::Coherent, 0);
        let (to, from) = (region(&sim, "shared", 256), region(&sim, "shared", 256));
        copy_rect(&sim, A, to, from, SPREAD).unwrap();
        fill(&sim, B, to.at(76), 4, 0);
        copy_rect(&sim, B, to.at(shift), from, SPREAD).unwrap();
        assert_eq!(rules(&sim), &[Rule::Race][..usize::from(races)], "shifted by {shift}");
    }
}

#[test]
fn a_rectangle_that_breaks_its_contract_is_refused() {
    let counted = |width, rows, planes| Rect::new(width, rows, planes, SPREAD.to, SPREAD.from);
    for (rect, source, rule) in [
        (counted(0, 3, 2), 200, Rule::Empty),
        (counted(5, 0, 2), 200, Rule::Empty),
        (counted(5, 3, 0), 200, Rule::Empty),
        (SPREAD.with_pitches(SPREAD.to, Pitch::new(4, 16)), 200, Rule::BadPitch),
        (SPREAD.with_pitches(Pitch::new(20, 70), SPREAD.from), 200, Rule::BadPitch),
        (SPREAD.with_pitches(Pitch::new(20, 40), SPREAD.from), 200, Rule::BadPitch),
        (counted(5, 3, u64::MAX), 200, Rule::OutOfRange),
        (SPREAD, 227, Rule::OutOfRange),
        (SPREAD, 46, Rule::Overlap),
    ] {
        let sim = Sim::new(Profile::Coherent, 0);
        let place = region(&sim, "shared", 256);
        assert_eq!(kind(copy_rect(&sim, A, place, place.at(source), rect)), FaultKind::Invalid);
        assert_eq!((rules(&sim), sim.is_busy(A)), (vec![rule], false), "{rect:?}");
    }
}

#[test]
fn an_injected_failure_submits_nothing() {
    let sim = Sim::new(Profile::Coherent, 0).lazy();
    let place = region(&sim, "shared", 256);
    sim.fail_call(1, FaultKind::OutOfMemory);
    assert_eq!(kind(copy_rect(&sim, A, place, place.at(200), SPREAD)), FaultKind::OutOfMemory);
    assert_eq!((sim.is_busy(A), sim.counters().bytes_on_device), (false, 0));
}
