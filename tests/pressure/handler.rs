//! What the pressure handler is told, and what it can do about it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use hetmem::{Cause, Pressure, PressureHandler};

use super::*;

fn listen(
    rig: &Rig,
    react: impl Fn(Pressure) + Send + Sync + 'static,
) -> impl Fn() -> Vec<Pressure> {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&heard);
    let handler = PressureHandler::new(move |pressure| {
        log.lock().unwrap().push(pressure);
        react(pressure);
    });
    rig.memory.set_pressure_handler(Some(handler)).unwrap();
    move || std::mem::take(&mut *heard.lock().unwrap())
}

#[test]
fn each_crossing_of_the_threshold_is_told_once() -> Result<()> {
    let rig = Rig::new(Profile::Coherent, 100 * KIB);
    let heard = listen(&rig, drop);
    let _at_it = rig.memory.alloc::<u8>(85 * KIB)?;
    assert_eq!(heard(), []);
    let above = [rig.memory.alloc::<u8>(KIB)?, rig.memory.alloc::<u8>(KIB)?];
    assert!(matches!(heard()[..], [Pressure::High(usage)] if usage.used == 86 * KIB as u64));
    drop(above);
    assert!(matches!(heard()[..], [Pressure::Normal(usage)] if usage.used == 85 * KIB as u64));

    rig.memory.set_pressure_threshold(50.0)?;
    rig.memory.set_budget(200 * KIB as u64)?;
    assert!(matches!(heard()[..], [Pressure::High(_), Pressure::Normal(_)]));
    rig.memory.set_pressure_handler(None)?;
    rig.memory.set_pressure_threshold(1.0)?;
    assert_eq!(heard(), []);
    Ok(())
}

#[test]
fn an_allocation_is_tried_again_for_as_long_as_the_handler_frees() -> Result<()> {
    let rig = Rig::new(Profile::Coherent, 16 * KIB);
    rig.memory.set_pressure_threshold(100.0)?;
    let cache = Mutex::new((0..4).map(|_| rig.worked(4 * KIB)).collect::<Result<Vec<_>>>()?);
    let heard = listen(&rig, move |_| drop(cache.lock().unwrap().pop()));
    let _large = rig.memory.alloc::<u8>(12 * KIB)?;
    assert_eq!((heard().len(), rig.memory.stats().failures), (3, 0));

    assert_no_room(rig.memory.alloc::<u8>(8 * KIB));
    assert!(matches!(heard()[..], [_, Pressure::Exhausted(last)] if last.cause == Cause::Budget));
    rig.memory.set_pressure_handler(None)
}

#[test]
fn the_handler_may_raise_the_budget_and_cannot_recurse_for_ever() -> Result<()> {
    let rig = Rig::new(Profile::Coherent, 4 * KIB);
    rig.memory.set_pressure_threshold(100.0)?;
    let memory = rig.memory.clone();
    let heard = listen(&rig, move |_| memory.set_budget(2 * memory.stats().device.total).unwrap());
    rig.memory.alloc::<u8>(16 * KIB)?;
    assert_eq!(heard().len(), 2);

    let memory = rig.memory.clone();
    let _heard = listen(&rig, move |_| {
        memory.alloc::<u8>(KIB).unwrap();
        assert_no_room(memory.alloc::<u8>(64 * KIB));
    });
    assert_no_room(rig.memory.alloc::<u8>(64 * KIB));
    rig.memory.set_pressure_handler(None)
}

#[test]
fn a_copy_that_can_use_a_smaller_chunk_does_not_trouble_the_handler() -> Result<()> {
    let rig = Rig::with(Sim::new(Profile::Discrete, 1), Config::new().host_budget(4 * KIB as u64));
    let heard = listen(&rig, drop);
    rig.memory.alloc::<u8>(64 * KIB)?.copy_from_slice(0, &[1; 64 * KIB]).wait()?;
    assert_eq!(heard(), []);
    Ok(())
}

#[test]
fn a_handler_that_panics_leaks_no_buffer() -> Result<()> {
    let rig = Rig::new(Profile::Coherent, 100 * KIB);
    let queue = rig.memory.queue()?;
    let _heard = listen(&rig, |pressure| assert!(!matches!(pressure, Pressure::High(_))));
    let allocations: [&dyn Fn() -> Result<Buffer<u8>>; 3] =
        [&|| rig.memory.alloc(90 * KIB), &|| rig.memory.alloc(90 * KIB), &|| {
            rig.memory.alloc_on(&queue, 90 * KIB, Options::plain())
        }];
    for allocate in allocations {
        assert!(catch_unwind(AssertUnwindSafe(allocate)).is_err());
        assert_eq!(rig.memory.stats().device.used, 0);
        // The handler hears that the pressure has gone, so that the next crossing is news again.
        rig.memory.set_pressure_threshold(85.0)?;
    }
    rig.memory.validate()
}

#[test]
fn a_handler_needs_no_heap() -> Result<()> {
    static CROSSINGS: AtomicUsize = AtomicUsize::new(0);
    let rig = Rig::new(Profile::Coherent, 100 * KIB);
    let handler = PressureHandler::from_static(&|_| _ = CROSSINGS.fetch_add(1, SeqCst));
    rig.memory.set_pressure_handler(Some(handler))?;
    drop(rig.memory.alloc::<u8>(90 * KIB)?);
    assert_eq!(CROSSINGS.load(SeqCst), 2);
    Ok(())
}

#[test]
fn a_copy_is_staged_in_all_the_room_that_the_handler_makes() -> Result<()> {
    let rig = Rig::with(Sim::new(Profile::Discrete, 1), Config::new().host_budget(4 * KIB as u64));
    let mut target = rig.memory.alloc_with::<u8>(8 * KIB, Options::device_only())?;
    let cache = Mutex::new(Some(rig.memory.alloc_with::<u8>(4 * KIB, Options::pinned())?));
    let _heard = listen(&rig, move |pressure| {
        if matches!(pressure, Pressure::Exhausted(_)) {
            drop(cache.lock().unwrap().take());
        }
    });

    let bytes = [7; 8 * KIB];
    target.copy_from_slice(0, &bytes).wait()?;
    assert_eq!(rig.sim.counters().copies, 2);
    assert_eq!(target.to_vec()?, bytes);
    rig.memory.set_pressure_handler(None)
}
