//! Idle buffers go to the host, and come back.

use std::task::Poll;

use hetmem::{Fixed, Flags, Manager, Movable, NoLock, Side};

use super::*;

#[test]
fn more_than_the_budget_lives_and_keeps_what_kernels_wrote() -> Result<()> {
    let rig = Rig::new(Profile::Discrete, 32 * KIB);
    let mut all = (1..=24).map(|len| rig.worked(len * 500)).collect::<Result<Vec<_>>>()?;
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        rig.change(&mut all[random.usize(..24)])?;
    }
    rig.verify(&all);
    assert_eq!(rig.memory.stats().device.peak_reserved, 32 * KIB as u64);
    Ok(())
}

#[test]
fn only_what_the_device_changed_is_downloaded() -> Result<()> {
    let rig = Rig::new(Profile::Discrete, 8 * KIB);
    let mut known = rig.noise(8 * KIB)?;
    rig.look_at(&known)?;
    drop(rig.memory.alloc::<u8>(8 * KIB)?);
    assert!(known.is_evicted() && known.address().is_none());
    assert_eq!(rig.sim.counters().bytes_to_host, 0);

    known.buffer.fill_on(KIB..2 * KIB, 3, &rig.queue)?;
    known.bytes[KIB..2 * KIB].fill(3);
    drop(rig.memory.alloc::<u8>(8 * KIB)?);
    assert_eq!((rig.sim.counters().bytes_to_host, rig.moves().evictions), (KIB as u64, 2));
    rig.verify([&known]);
    Ok(())
}

#[test]
fn zeros_need_no_host_memory_and_the_host_uses_an_evicted_buffer_where_it_is() -> Result<()> {
    let rig = Rig::new(Profile::Discrete, 8 * KIB);
    let mut zeros =
        Known { buffer: rig.memory.alloc_with(8 * KIB, MOVABLE)?, bytes: vec![0; 8 * KIB] };
    rig.look_at(&zeros)?;
    let other = rig.memory.alloc::<u8>(8 * KIB)?;
    assert_eq!((zeros.is_evicted(), rig.memory.stats().host.reserved), (true, 0));
    (zeros.buffer.write(..)?[5], zeros.bytes[5]) = (1, 1);
    assert!(zeros.is_evicted());
    assert_no_room(rig.look_at(&zeros));
    drop(other);
    rig.verify([&zeros]);
    Ok(())
}

#[test]
fn device_only_dedicated_and_split_buffers_come_back_whole() -> Result<()> {
    for options in [Options::device_only().movable(), MOVABLE.require(Flags::DEDICATED), MOVABLE] {
        let rig = Rig::new(Profile::Discrete, 8 * KIB);
        let mut left = rig.memory.alloc_with::<u8>(8 * KIB, options)?;
        let mut right = left.split_off(KIB)?;
        left.fill_on(.., 1, &rig.queue)?;
        right.fill_on(.., 2, &rig.queue)?;
        drop(rig.memory.alloc::<u8>(8 * KIB)?);
        assert!(left.info()?.evicted);
        right.ensure_on(Side::Device).wait()?;
        left.fill_on(..1, 3, &rig.queue)?;
        assert_eq!((left.get(0)?, left.get(1)?, right.to_vec()?), (3, 1, vec![2; 7 * KIB]));
        rig.verify([]);
    }
    Ok(())
}

#[test]
fn a_held_buffer_is_not_evicted_and_a_hopeless_allocation_evicts_nothing() -> Result<()> {
    let rig = Rig::new(Profile::Discrete, 16 * KIB);
    let all = [
        rig.noise_with(4 * KIB, Options::plain())?,
        rig.worked(4 * KIB)?,
        rig.worked(4 * KIB)?,
        rig.worked(4 * KIB)?,
    ];
    let held = (all[1].buffer.read(..1)?, all[2].buffer.device(..1, &rig.queue)?);
    assert_no_room(rig.memory.alloc::<u8>(8 * KIB));
    assert_eq!(rig.moves().evictions, 0);
    drop(rig.memory.alloc::<u8>(4 * KIB)?);
    assert_eq!(all.each_ref().map(Known::is_evicted), [false, false, false, true]);
    drop(held);
    rig.verify(&all);
    Ok(())
}

#[test]
fn eviction_waits_for_work_in_flight_and_can_be_polled_or_abandoned() -> Result<()> {
    let rig = Rig::new(Profile::Discrete, 4 * KIB);
    rig.sim.hold(rig.queue.id());
    let known = rig.worked(4 * KIB)?;
    assert_no_room(rig.memory.request::<u8>(KIB, MOVABLE).try_now());
    assert!(rig.memory.request::<u8>(KIB, MOVABLE).poll().is_pending());
    assert!(!known.is_evicted());

    rig.sim.resume(rig.queue.id());
    let mut request = rig.memory.request::<u8>(KIB, Options::plain());
    let other = loop {
        match request.poll() {
            Poll::Ready(buffer) => break buffer?,
            Poll::Pending => rig.sim.drain(),
        }
    };
    assert!(matches!(known.buffer.map_device(.., &rig.queue).try_now(), Err(Error::Busy(_))));
    drop(other);
    rig.verify([&known]);
    Ok(())
}

#[test]
fn a_full_host_budget_takes_host_halves_from_resident_buffers() -> Result<()> {
    let config = Config::new().host_budget(8 * KIB as u64).region_size(8 * KIB as u64);
    let rig = Rig::with(Sim::new(Profile::Discrete, 1), config);
    let all = (0..6).map(|_| rig.noise(4 * KIB)).collect::<Result<Vec<_>>>()?;
    rig.verify(&all);
    assert_eq!(rig.memory.stats().host.peak_reserved, 8 * KIB as u64);
    Ok(())
}

#[test]
fn with_both_sides_full_the_error_is_clear_and_nothing_is_lost() -> Result<()> {
    let size = 8 * KIB as u64;
    let rig = Rig::with(
        Sim::new(Profile::Discrete, 1),
        Config::new().budget(size).host_budget(size).region_size(size),
    );
    let mut all = Vec::new();
    while let Ok(mut buffer) = rig.memory.alloc_with::<u8>(4 * KIB, MOVABLE) {
        buffer.fill_on(.., all.len() as u8 + 1, &rig.queue)?;
        all.push(buffer);
        assert!(all.len() <= 4);
    }
    assert_eq!(all.len(), 4);
    for (value, buffer) in (1..).zip(all) {
        assert_eq!(buffer.to_vec()?, [value; 4 * KIB]);
    }
    rig.verify([]);
    Ok(())
}

#[test]
fn lowering_the_budget_gives_memory_back_and_raising_it_allows_more() -> Result<()> {
    let rig = Rig::new(Profile::Discrete, 32 * KIB);
    let all = (0..8).map(|_| rig.worked(4 * KIB)).collect::<Result<Vec<_>>>()?;
    rig.memory.set_budget(8 * KIB as u64)?;
    rig.memory.reset_peaks();
    rig.verify(&all);
    let usage = rig.memory.stats().device;
    assert_eq!((usage.total, usage.peak_reserved), (8 * KIB as u64, 8 * KIB as u64));

    rig.memory.set_budget(64 * KIB as u64)?;
    rig.verify(&all);
    assert!(!all.iter().any(Known::is_evicted));
    Ok(())
}

#[test]
fn a_budget_below_what_cannot_move_refuses_more_and_takes_nothing() -> Result<()> {
    let rig = Rig::new(Profile::Coherent, 32 * KIB);
    let known = rig.noise_with(16 * KIB, Options::plain())?;
    rig.memory.set_budget(20 * KIB as u64)?;
    assert_eq!(rig.memory.stats().largest_available, 4 * KIB as u64);
    assert_no_room(rig.memory.alloc::<u8>(5 * KIB));
    rig.memory.alloc::<u8>(4 * KIB)?;
    rig.memory.set_budget(0)?;
    assert_no_room(rig.memory.alloc::<u8>(1));
    rig.verify([&known]);
    Ok(())
}

#[test]
fn nothing_is_evicted_from_around_a_buffer_that_leaves_no_run_long_enough() -> Result<()> {
    let rig = Rig::new(Profile::Discrete, 12 * KIB);
    let all =
        [rig.worked(4 * KIB)?, rig.noise_with(4 * KIB, Options::plain())?, rig.worked(4 * KIB)?];
    assert_no_room(rig.memory.alloc::<u8>(6 * KIB));
    assert_eq!(rig.moves().evictions, 0);
    rig.verify(&all);
    Ok(())
}

#[test]
fn pinned_buffers_and_a_full_table_take_host_halves_too() -> Result<()> {
    let config = Config::new().host_budget(8 * KIB as u64).region_size(8 * KIB as u64);
    let rig = Rig::with(Sim::new(Profile::Discrete, 1), config);
    let all = [rig.noise(4 * KIB)?, rig.noise(4 * KIB)?];
    for options in [Options::pinned(), Options::pinned().require(Flags::WRITE_COMBINED)] {
        drop(rig.memory.alloc_with::<u8>(8 * KIB, options)?);
        rig.verify(&all);
    }

    let memory =
        Manager::<_, NoLock, Movable<Fixed<4, 2>>>::new(Sim::new(Profile::Discrete, 1), config);
    let mut buffers = [1, 2, 3].map(|value| (value, memory.alloc_with::<u8>(64, MOVABLE).unwrap()));
    for (value, buffer) in &mut buffers {
        buffer.write(..)?.fill(*value);
    }
    assert!(buffers.iter().all(|(value, buffer)| *buffer.read(..).unwrap() == [*value; 64]));
    Ok(())
}

#[test]
fn a_polled_eviction_keeps_the_host_half_that_it_saves_into() -> Result<()> {
    let config = Config::new().budget(8 * KIB as u64).region_size(KIB as u64);
    let rig = Rig::with(Sim::new(Profile::Metal, 1).lazy(), config);
    let mut buffer = rig.memory.alloc_with::<u8>(2 * KIB, Options::device_only().movable())?;
    buffer.fill(.., 7).wait()?;

    // Both halves count against one budget, so no eviction can make this much room.
    let mut request = rig.memory.request::<u8>(7 * KIB, Options::unified());
    let outcome = (0..1000).map(|_| request.poll()).find(|poll| poll.is_ready());
    assert!(matches!(outcome, Some(std::task::Poll::Ready(Err(Error::OutOfMemory(_))))));
    assert_eq!(rig.sim.counters().bytes_to_host, 2 * KIB as u64);
    assert_eq!(buffer.to_vec()?, [7; 2 * KIB]);
    Ok(())
}
