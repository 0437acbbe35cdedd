//! Several threads on one buffer.

use hetmem::sim::Profile;
use hetmem::{Busy, Error, Options, Result};
use hetmem_threads::{below, coin, explore, one_of, together};

use super::rig::{MOVABLE, Rig, UNIT, any_profile, drive, regions_of};

#[test]
fn the_parts_of_one_buffer_keep_their_own_contents() {
    explore(60, || {
        Rig::run(any_profile(), regions_of(8), |rig| {
            let options = [Options::plain(), Options::unified(), MOVABLE];
            let mut left = rig.striped(4, one_of(&options))?;
            let right = left.split_off(2 * UNIT)?;
            together([left, right], |mut part| {
                let queue = rig.memory.queue().unwrap();
                let upper = match coin().then(|| part.split_off(UNIT)) {
                    // The other part may have the last slots.
                    Some(Err(Error::TableFull(_))) => None,
                    split => split.transpose().unwrap(),
                };
                (0..3).for_each(|_| rig.act(&mut part, &queue).unwrap());
                upper.iter().for_each(|part| part.verify());
                // Otherwise it goes with work in flight, and may be the last to.
                if coin() {
                    part.verify();
                }
            });
            Ok(())
        });
    });
}

#[test]
fn readers_on_both_sides_see_the_last_write_and_move_no_byte_twice() {
    explore(60, || {
        Rig::run(any_profile(), regions_of(8), |rig| {
            let (shared, common) = (rig.striped(3, Options::plain())?, rig.memory.queue()?);
            let before = rig.memory.stats().transfers;
            together(0..3, |_| {
                let own = rig.memory.queue().unwrap();
                for _ in 0..2 {
                    let range = shared.any_range();
                    match below(3) {
                        0 => rig.check_on_device(&shared, range, one_of(&[&own, &common])),
                        _ => shared.check_on_host(range),
                    }
                    .unwrap();
                }
            });
            let after = rig.memory.stats().transfers;
            let moved = (after.bytes_to_device - before.bytes_to_device)
                + (after.bytes_to_host - before.bytes_to_host);
            assert!(moved <= shared.buffer.byte_len(), "{moved} B moved");
            Ok(())
        });
    });
}

/// The two downloads share one fence, which the reader of the first must not record too early.
#[test]
fn a_reader_fences_no_download_that_is_still_being_submitted() {
    explore(100, || {
        Rig::run(Profile::Discrete, regions_of(8), |rig| {
            let mut shared = rig.zeros(3, Options::plain())?;
            rig.change_on_device(&mut shared, 0..3 * UNIT, &rig.memory.queue()?)?;
            shared.check_on_host(UNIT..2 * UNIT)?;
            together([0..3 * UNIT, 0..UNIT, UNIT..2 * UNIT], |range| {
                (0..2).for_each(|_| shared.check_on_host(range.clone()).unwrap());
            });
            Ok(())
        });
    });
}

#[test]
fn copies_out_of_one_buffer_run_beside_its_readers() {
    explore(40, || {
        Rig::run(any_profile(), regions_of(8), |rig| {
            let shared = rig.striped(2, one_of(&[Options::plain(), MOVABLE]))?;
            together(0..3, |_| {
                let queue = rig.memory.queue().unwrap();
                rig.look(&shared, &queue).unwrap();
                let mut copy = rig.zeros(2, Options::plain()).unwrap();
                match coin() {
                    true => drive(copy.buffer.copy_from(0, &shared.buffer)).unwrap(),
                    false => copy.buffer.copy_from_on(0, &shared.buffer, &queue).unwrap(),
                }
                copy.bytes.clone_from(&shared.bytes);
                copy.verify();
            });
            Ok(())
        });
    });
}

#[test]
fn exclusive_memory_is_with_one_side_at_a_time() {
    fn unless_other_side(result: Result<()>) {
        assert!(matches!(result, Ok(()) | Err(Error::Busy(Busy::OtherSide))), "{result:?}");
    }
    explore(40, || {
        Rig::run(Profile::Jetson, regions_of(8), |rig| {
            let mut left = rig.striped(2, Options::unified())?;
            let mut right = left.split_off(UNIT)?;
            together([&mut left, &mut right], |part| {
                let queue = rig.memory.queue().unwrap();
                for _ in 0..3 {
                    let range = part.any_range();
                    unless_other_side(match below(4) {
                        0 => part.change_on_host(range),
                        1 => rig.change_on_device(part, range, &queue),
                        _ => rig.look(part, &queue),
                    });
                }
            });
            [left, right].iter().for_each(|part| part.verify());
            Ok(())
        });
    });
}

/// Two threads fence one forgotten guard, and the slower must not do it on the queue's successor.
#[test]
fn a_dropped_queue_is_not_reopened_while_another_thread_records_on_it() {
    explore(200, || {
        Rig::run(Profile::Coherent, regions_of(8), |rig| {
            let (mut buffer, queue) = (rig.memory.alloc::<u8>(UNIT)?, rig.memory.queue()?);
            std::mem::forget(buffer.device_mut(.., &queue)?);
            drop(queue);
            together(0..3, |_| {
                match below(3) {
                    0 => rig.memory.finish().wait(),
                    _ => buffer.read(..).map(drop),
                }
                .and_then(|()| rig.memory.queue())
                .unwrap();
            });
            Ok(())
        });
    });
}

/// A dropped queue's index goes to the next one, while others still fence and await its work.
#[test]
fn queues_come_and_go_under_guards_that_are_dropped_or_forgotten() {
    explore(60, || {
        Rig::run(any_profile(), regions_of(8), |rig| {
            let (mut shared, queue) = (rig.striped(2, Options::plain())?, rig.memory.queue()?);
            let guard = shared.buffer.device_mut(.., &queue)?;
            rig.launch(&guard, |args| args.output(0).fill(7_u8))?;
            std::mem::forget(guard);
            shared.bytes.fill(7);
            drop(queue);
            together(0..3, |_| {
                for _ in 0..2 {
                    rig.look(&shared, &rig.memory.queue().unwrap()).unwrap();
                }
            });
            shared.change_on_host(shared.all())
        });
    });
}
