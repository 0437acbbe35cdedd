//! Calls that make no sense.

use super::*;

#[test]
fn nonsense_is_refused_and_named() {
    let sim = Sim::new(Profile::Discrete, 0);
    let (device, host) = (region(&sim, "device", 256), region(&sim, "pinned", 256));
    let dead = region(&sim, "device", 256);
    unsafe { sim.release(dead, 256) };
    let copy = |to, from, len| unsafe { sim.copy(A, to, from, len) };
    let fill = |to, len, pattern: &[u8]| unsafe { sim.fill(A, to, len, pattern) };
    let unrecorded = Mark::new(A, 9);
    let cases = [
        (copy(dead, host, 1), Rule::DeadRegion),
        (copy(device.at(1), host, 256), Rule::OutOfRange),
        (copy(device.at(u64::MAX), host, 2), Rule::OutOfRange),
        (copy(device, host, 0), Rule::Empty),
        (copy(device.at(4), device, 8), Rule::Overlap),
        (fill(device.at(2), 8, &[0; 4]), Rule::Misaligned),
        (fill(device, 6, &[0; 3]), Rule::Misaligned),
        (fill(device, 8, &[0; 8]), Rule::Misaligned),
        (fill(device, 8, &[]), Rule::Misaligned),
        (unsafe { sim.clean(host, 256) }, Rule::WrongHeap),
        (unsafe { sim.hand_over(A, host, 256) }, Rule::WrongHeap),
        (unsafe { sim.allocate(0, 0) }.map(drop), Rule::Empty),
        (unsafe { sim.allocate(9, 1) }.map(drop), Rule::WrongHeap),
        (sim.record(QueueId::new(7)).map(drop), Rule::UnknownQueue),
        (sim.wait(unrecorded), Rule::UnknownMark),
        (sim.order(B, unrecorded), Rule::UnknownMark),
    ];
    assert_eq!(rules(&sim), cases.map(|(_, rule)| rule));
    assert!(cases.iter().all(|(call, _)| kind(*call) == FaultKind::Invalid));
    assert!(!sim.is_busy(A));
}

#[test]
fn work_never_touches_a_released_region() {
    let sim = Sim::new(Profile::Coherent, 0).lazy();
    let place = region(&sim, "shared", 64);
    fill(&sim, A, place, 64, 1);
    increment(&sim, A, place, 64);
    for size in [32, 64, 64] {
        unsafe { sim.release(place, size) };
    }
    sync(&sim, A);
    let expected = [Rule::NotTheRegion, Rule::Unfinished, Rule::DeadRegion];
    assert_eq!(rules(&sim), expected);
}
