//! Waits that are cancelled, tried from an interrupt, or cut short by a fault.

use std::task::{Context, Waker};

use hetmem::backend::{Fault, FaultKind};
use hetmem::{Error, Options, Result};
use hetmem_threads::{below, explore, one_of, switch, together};

use super::rig::{Known, MOVABLE, Rig, UNIT, any_profile, drive, regions_of};

fn is_fault<T>(result: &Result<T>, wanted: FaultKind) -> bool {
    matches!(result, Err(Error::Backend(Fault { kind, .. })) if *kind == wanted)
}

/// What one thread began and gave up, another needs.
#[test]
fn a_cancelled_or_tried_access_strands_nobody() {
    explore(60, || {
        Rig::run(any_profile(), regions_of(8), |rig| {
            let shared = rig.striped(3, one_of(&[Options::plain(), MOVABLE]))?;
            together(0..3, |_| {
                let (queue, range) = (rig.memory.queue().unwrap(), shared.any_range());
                let context = &mut Context::from_waker(Waker::noop());
                let host = shared.buffer.map(range.clone());
                let device = shared.buffer.map_device(range.clone(), &queue);
                match below(4) {
                    0 => _ = Future::poll(std::pin::pin!(host), context),
                    1 => _ = Future::poll(std::pin::pin!(device), context),
                    2 => match host.try_now() {
                        Ok(slice) => assert!(*slice == shared.bytes[range]),
                        Err(error) => assert!(matches!(error, Error::Busy(_)), "{error}"),
                    },
                    _ => assert!(matches!(device.try_now(), Ok(_) | Err(Error::Busy(_)))),
                }
                rig.look(&shared, &queue).unwrap();
            });
            Ok(())
        });
    });
}

/// Two threads read three buffers while `mishap` happens.
fn read_through(rig: &Rig, kind: FaultKind, mishap: impl Fn() + Sync) -> Result<Vec<Known>> {
    let all = (0..3).map(|_| rig.striped(1, MOVABLE)).collect::<Result<Vec<_>>>()?;
    let queues = [Some(rig.memory.queue()?), Some(rig.memory.queue()?), None];
    together(queues, |queue| {
        let Some(queue) = queue else { return mishap() };
        for _ in 0..3 {
            let result = match below(6) {
                0 => drive(rig.memory.compact(u64::MAX)).map(drop),
                1 => drive(rig.memory.finish()),
                _ => rig.look(&all[below(3)], &queue),
            };
            assert!(result.is_ok() || is_fault(&result, kind), "{result:?}");
        }
    });
    Ok(all)
}

fn under_pressure(scenario: impl FnOnce(&Rig) -> Result<()>) {
    let profile = any_profile();
    let units = if profile == hetmem::sim::Profile::Discrete { 2 } else { 3 };
    Rig::run(profile, regions_of(units).budget((units * UNIT) as u64), scenario);
}

#[test]
fn losing_the_device_ends_every_wait() {
    explore(60, || {
        under_pressure(|rig| {
            read_through(rig, FaultKind::Lost, || {
                (0..below(100)).for_each(|_| switch());
                rig.sim.lose();
            })?;
            assert!(is_fault(&rig.memory.queue(), FaultKind::Lost));
            Ok(())
        });
    });
}

#[test]
fn a_call_that_fails_in_one_thread_spoils_nothing_for_another() {
    explore(60, || {
        under_pressure(|rig| {
            let fail = || rig.sim.fail_randomly(0.2, FaultKind::Failed);
            let all = read_through(rig, FaultKind::Failed, fail)?;
            rig.sim.fail_randomly(0.0, FaultKind::Failed);
            all.iter().for_each(Known::verify);
            Ok(())
        });
    });
}
