//! Injected failures.

use super::*;

#[test]
fn the_chosen_call_fails_and_submits_nothing() {
    let sim = Sim::new(Profile::Coherent, 0);
    sim.fail_call(2, FaultKind::OutOfMemory);
    let place = region(&sim, "shared", 64);
    let before = peek(place, 64);
    let failed = unsafe { sim.fill(A, place, 64, &[1]) };
    assert_eq!(kind(failed), FaultKind::OutOfMemory);
    sync(&sim, A);
    assert_eq!(peek(place, 64), before);
}

#[test]
fn calls_fail_at_about_the_chosen_rate() {
    let sim = Sim::new(Profile::Coherent, 0);
    let failures = || (0..1000).filter(|_| sim.record(A).is_err()).count();
    sim.fail_randomly(0.25, FaultKind::Failed);
    assert!((200..300).contains(&failures()));
    sim.fail_randomly(0.0, FaultKind::Failed);
    assert_eq!(failures(), 0);
}

#[test]
fn a_lost_device_stays_lost_and_runs_nothing() {
    let sim = Sim::new(Profile::Coherent, 0).lazy();
    let place = region(&sim, "shared", 64);
    fill(&sim, A, place, 64, 1);
    let goal = mark(&sim, A);
    sim.fail_call(1, FaultKind::Lost);
    assert_eq!(kind(sim.completed(A)), FaultKind::Lost);
    assert_eq!(kind(sim.wait(goal)), FaultKind::Lost);
    assert_eq!(kind(try_region(&sim, "shared", 64)), FaultKind::Lost);
    sim.drain();
    assert_ne!(peek(place, 64), [1; 64]);
    unsafe { sim.release(place, 64) };
    assert_eq!((sim.counters().live_regions, sim.misuses()), (0, vec![]));
}
