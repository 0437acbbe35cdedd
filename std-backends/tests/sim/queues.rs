//! Late work, ordering and races.

use super::*;

#[test]
fn a_wait_runs_no_more_than_it_needs() {
    let sim = Sim::new(Profile::Coherent, 0).lazy();
    let place = region(&sim, "shared", 64);
    fill(&sim, A, place, 32, 1);
    sim.order(B, mark(&sim, A)).unwrap();
    fill(&sim, A, place.at(32), 32, 2);
    sync(&sim, B);
    assert_eq!(peek(place, 32), [1; 32]);
    assert!(sim.is_busy(A) && !sim.is_busy(B));
    sim.drain();
    assert_eq!(peek(place.at(32), 32), [2; 32]);
    assert!(!sim.is_busy(A));
}

#[test]
fn work_sometimes_runs_unasked() {
    let ran = seeds(Profile::Coherent).filter(|sim| {
        fill(sim, A, region(sim, "shared", 64), 64, 1);
        for _ in 0..8 {
            mark(sim, B);
        }
        !sim.is_busy(A)
    });
    assert!((1..40).contains(&ran.count()));
}

#[test]
fn polling_finishes_everything_that_is_not_held() {
    for sim in seeds(Profile::Coherent).flat_map(|sim| [sim.clone().lazy(), sim]) {
        let place = region(&sim, "shared", 64);
        sim.hold(A);
        fill(&sim, A, place, 64, 1);
        sim.order(B, mark(&sim, A)).unwrap();
        let goal = mark(&sim, B).value;
        sim.drain();
        assert!((0..100).all(|_| sim.completed(B) == Ok(0)));
        sim.resume(A);
        assert!((0..100).any(|_| sim.completed(B) == Ok(goal)));
        assert_eq!(peek(place, 64), [1; 64]);
        unsafe { sim.release(place, 64) };
        assert_eq!(sim.misuses(), []);
    }
}

#[test]
fn a_wait_on_a_held_queue_times_out() {
    let sim = Sim::new(Profile::Coherent, 0).with_timeout(Duration::from_millis(1));
    sim.hold(A);
    let goal = mark(&sim, A);
    assert_eq!(kind(sim.wait(goal)), FaultKind::Timeout);
    sim.resume(A);
    assert_eq!(sim.wait(goal), Ok(()));
}

#[test]
fn another_thread_can_end_a_wait() {
    for succeeds in [true, false] {
        let sim = Sim::new(Profile::Coherent, 0).with_timeout(Duration::MAX);
        sim.hold(A);
        let goal = mark(&sim, A);
        thread::scope(|scope| {
            let waiter = scope.spawn(|| sim.wait(goal));
            while sim.counters().waits == 0 {
                thread::yield_now();
            }
            if succeeds {
                sim.resume(A);
            } else {
                sim.lose();
            }
            assert_eq!(waiter.join().unwrap().is_ok(), succeeds);
        });
    }
}

#[test]
fn only_unordered_conflicts_are_races() {
    for sim in seeds(Profile::Coherent) {
        let place = region(&sim, "shared", 256);
        fill(&sim, A, place, 64, 1);
        sync(&sim, A);
        copy(&sim, B, place.at(64), place, 64);
        copy(&sim, A, place.at(128), place, 64);
        sim.order(B, mark(&sim, A)).unwrap();
        fill(&sim, A, place.at(192), 64, 2);
        fill(&sim, B, place, 192, 3);
        assert_eq!(sim.misuses(), []);
        fill(&sim, B, place.at(180), 20, 3);
        assert_eq!(rules(&sim), [Rule::Race]);
        assert_eq!(misused(&sim, place), 192..200);
    }
}

#[test]
fn a_reopened_queue_carries_on_its_timeline() {
    let (sim, queue) = (Sim::new(Profile::Coherent, 0), QueueId::new(5));
    unsafe { sim.open_queue(queue, None) }.unwrap();
    let old = mark(&sim, queue);
    sim.wait(old).unwrap();
    unsafe { sim.open_queue(queue, None) }.unwrap();
    assert_eq!(sim.completed(queue), Ok(old.value));
    sim.hold(queue);
    assert!(mark(&sim, queue).value > old.value);
    assert_eq!(sim.misuses(), []);
    unsafe { sim.open_queue(queue, None) }.unwrap();
    assert_eq!(rules(&sim), [Rule::Unfinished]);
}

#[test]
fn threads_share_a_cached_region() {
    let sim = &Sim::new(Profile::Noncoherent, 0);
    let base = region(sim, "cached", 4 * 64);
    thread::scope(|scope| {
        for index in 0..4 {
            scope.spawn(move || {
                let (place, queue) = (base.at(index * 64), [A, B][index as usize % 2]);
                for round in 0..50 {
                    poke(place, &[round; 64]);
                    clean(sim, place, 64);
                    increment(sim, queue, place, 64);
                    sync(sim, queue);
                    invalidate(sim, place, 64);
                    assert_eq!(peek(place, 64), [round + 1; 64]);
                }
            });
        }
    });
    assert_eq!(sim.misuses(), []);
}
