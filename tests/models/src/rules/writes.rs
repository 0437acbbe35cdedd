//! Rules 3, 4 and 5: no write is lost, only stale bytes move, and a cache line has one owner.

use std::mem;

use hetmem::sim::Profile;
use hetmem::{
    Config, Contents, Destination, Error, Fixed, Manager, Memory, NoLock, Options, Prefetcher,
    Result, Side, TableKind,
};

use super::{lazy, on_each, paint};

/// Tables with room for three ranges of a buffer.
type Cramped = Manager<hetmem::sim::Sim, NoLock, Fixed<8, 2, 2, 3>>;

#[test]
fn a_write_through_a_forgotten_slice_reaches_the_device() {
    on_each(|sim, memory| {
        let (queue, mut buffer) = (memory.queue()?, memory.alloc::<u8>(512)?);
        let mut slice = buffer.write(..)?;
        slice.fill(1);
        mem::forget(slice);

        let add = |args: &mut hetmem::sim::KernelArgs<'_>| args.output::<u8>(0)[511] += 1;
        sim.launch(&[&buffer.device_mut(.., &queue)?], add)?;
        assert_eq!(buffer.get(511)?, 2);
        Ok(())
    });
}

#[test]
fn a_full_table_widens_no_write_into_a_part_that_the_host_holds() -> Result<()> {
    for profile in [Profile::Discrete, Profile::Noncoherent] {
        let sim = lazy(profile);
        let memory = Cramped::new(sim.clone(), Config::new());
        let (queue, mut buffer) = (memory.queue()?, memory.alloc::<u8>(4096)?);
        buffer.write(..)?.fill(1);
        let (mut left, mut right) = buffer.split_at_mut(1024)?;

        let mut slice = left.write(..)?;
        for start in [2048, 256, 1024] {
            drop(paint(&sim, &mut right.slice_mut(start..start + 256)?, &queue, 2)?);
        }
        sim.drain();
        slice.fill(3);
        drop(slice);

        buffer.ensure_on(Side::Device).wait()?;
        let granules: Vec<_> = buffer.read(..)?.chunks(256).map(|granule| granule[0]).collect();
        assert_eq!(granules, [3, 3, 3, 3, 1, 2, 1, 1, 2, 1, 1, 1, 2, 1, 1, 1], "{profile}");
        assert_eq!(sim.misuses(), []);
    }
    Ok(())
}

#[test]
fn discarding_one_byte_keeps_the_rest_of_its_granule() {
    on_each(|sim, memory| {
        let (queue, mut buffer) = (memory.queue()?, memory.alloc::<u8>(512)?);
        buffer.write(..)?;
        drop(paint(sim, &mut buffer, &queue, 1)?);
        let marked = buffer.mark_host_dirty(300..301, Contents::Discard);
        let is_shared = buffer.info()?.sharing == hetmem::Sharing::Coherent;
        assert_eq!(matches!(marked, Err(Error::WouldLoseData { .. })), !is_shared);

        buffer.overwrite(300..301)?[0] = 2;
        assert_eq!(*buffer.read(299..302)?, [1, 2, 1]);
        Ok(())
    });
}

#[test]
fn a_polled_copy_between_memories_survives_the_eviction_of_its_source() -> Result<()> {
    let config = Config::new().host_budget(4096).staging_chunk(256);
    let (sim, from) =
        (lazy(Profile::Discrete), Memory::with_config(lazy(Profile::Discrete), config));
    let to = Memory::new(sim.clone());
    let bytes: Vec<_> = (0..4096).map(|index| (index / 17) as u8).collect();
    let mut source = from.alloc_with::<u8>(4096, Options::plain().movable())?;
    source.write(..)?.copy_from_slice(&bytes);
    let mut target = to.alloc::<u8>(4096)?;
    drop(paint(&sim, &mut target, &to.queue()?, 1)?);

    let mut copy = target.copy_from(0, &source);
    assert!(copy.poll().is_pending());
    from.alloc_with::<u8>(4096, Options::pinned())?;
    assert!(!source.info()?.has_host_half);
    copy.wait()?;
    assert_eq!(target.to_vec()?, bytes);
    Ok(())
}

#[test]
fn nothing_that_a_shared_borrow_can_do_writes_under_a_live_slice() {
    on_each(|sim, memory| {
        let (queue, mut buffer) = (memory.queue()?, memory.alloc::<u8>(1024)?);
        drop(paint(sim, &mut buffer, &queue, 1)?);
        let slice = buffer.read(..)?;
        let host_writes = || {
            let counters = sim.counters();
            (counters.bytes_to_host, counters.bytes_invalidated, counters.bytes_filled)
        };
        let before = host_writes();

        drop(buffer.device(.., &queue)?);
        buffer.synchronize().wait()?;
        for to in [Destination::Device, Destination::Host] {
            Prefetcher::on(&queue).prefetch(&buffer, to);
        }
        assert_eq!(buffer.to_vec()?, *buffer.read(..)?);
        sim.drain();
        assert_eq!((host_writes(), sim.counters().bytes_to_device), (before, 0));
        assert_eq!(*slice, [1; 1024]);
        Ok(())
    });
}

#[test]
fn no_view_cast_or_tensor_splits_a_line() -> Result<()> {
    let memory = Memory::new(lazy(Profile::Noncoherent));
    let mut buffer = memory.alloc::<u8>(256)?;
    let refused = |error| matches!(error, Some(Error::Misaligned { multiple: 32, .. }));

    assert!(refused(buffer.slice_mut(1..)?.split_at_mut(32).err()));
    assert!(refused(buffer.cast_mut::<u64>()?.split_at_mut(3).err()));
    let mut view = buffer.view_mut();
    view.advance(8)?;
    assert!(refused(view.split_at_mut(64).err()));
    assert!(view.split_at_mut(24).is_ok());
    let mut rows = buffer.shaped([16, 16])?;
    assert!(refused(rows.slice_mut(1..)?.into_span().split_at_mut(32).err()));
    Ok(())
}

#[test]
fn parts_that_fill_the_table_all_work_and_all_go() -> Result<()> {
    let sim = lazy(Profile::Noncoherent);
    let memory = Cramped::new(sim.clone(), Config::new());
    let (queue, mut first) = (memory.queue()?, memory.alloc::<u8>(1024)?);
    let (mut third, mut second) = (first.split_off(768)?, first.split_off(512)?);
    assert_eq!(first.split_off(256).err(), Some(Error::TableFull(TableKind::Ranges)));

    first.set(100, 1)?;
    mem::forget(paint(&sim, &mut second.slice_mut(64..96)?, &queue, 2)?);
    third.set(100, 3)?;
    assert_eq!([first.get(100)?, second.get(64)?, third.get(100)?], [1, 2, 3]);
    drop((second, first, third));
    assert_eq!((memory.stats().device.used, sim.misuses()), (0, vec![]));
    Ok(())
}
