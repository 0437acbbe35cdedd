//! Rule 2: safety does not rest on `Drop`.

use std::mem;

use hetmem::plan::{Arena, Entry, Table};
use hetmem::sim::Profile;
use hetmem::{Busy, Contents, Error, Memory, Options, Result};

use super::{lazy, on_each, paint, unwind, unwinds};

#[test]
fn a_forgotten_guard_outlives_its_queue_and_its_buffer() {
    on_each(|sim, memory| {
        let (queue, mut old) = (memory.queue()?, memory.alloc::<u8>(512)?);
        let id = queue.id();
        mem::forget(paint(sim, &mut old, &queue, 1)?);
        drop(queue);
        assert_ne!(memory.queue()?.id(), id);
        drop(old);

        let mut new = memory.alloc::<u8>(512)?;
        new.write(..)?.fill(2);
        sim.drain();
        assert_eq!(new.to_vec()?, [2; 512]);
        Ok(())
    });
}

#[test]
fn a_guard_forgotten_on_one_part_is_closed_by_the_whole() {
    on_each(|sim, memory| {
        let (queue, mut whole) = (memory.queue()?, memory.alloc::<u8>(512)?);
        let mut part = whole.split_off(256)?;
        mem::forget(paint(sim, &mut part, &queue, 1)?);
        whole.join(part).unwrap();
        assert_eq!(*whole.read(255..257)?, [0, 1]);
        Ok(())
    });
}

#[test]
fn one_part_does_not_take_the_live_guard_of_another_for_forgotten() {
    on_each(|sim, memory| {
        let (queue, mut left) = (memory.queue()?, memory.alloc::<u8>(512)?);
        let mut right = left.split_off(256)?;
        let guard = right.device_mut(.., &queue)?;
        left.write(..)?.fill(1);
        memory.finish().wait()?;
        drop(left);

        sim.launch(&[&guard], |args| args.output::<u8>(0).fill(2))?;
        drop(guard);
        assert_eq!(right.to_vec()?, [2; 256]);
        Ok(())
    });
}

#[test]
fn a_forgotten_reading_guard_does_not_block_the_upload_after_an_overwrite() {
    on_each(|sim, memory| {
        let (queue, mut buffer) = (memory.queue()?, memory.alloc::<u8>(512)?);
        buffer.write(..)?.fill(1);
        mem::forget(buffer.device(.., &queue)?);
        queue.finish().wait()?;
        buffer.overwrite(..)?.fill(2);
        let guard = buffer.device(.., &queue)?;
        sim.launch(&[&guard], |args| assert_eq!(args.input::<u8>(0), [2; 512]))
    });
}

#[test]
fn a_panic_between_a_launch_and_its_fence_loses_nothing() {
    on_each(|sim, memory| {
        let (queue, mut buffer) = (memory.queue()?, memory.alloc::<u8>(512)?);
        assert!(unwinds(|| paint(sim, &mut buffer, &queue, 1).inspect(|_| unwind())));
        assert_eq!(buffer.to_vec()?, [1; 512]);
        Ok(())
    });
}

#[test]
fn no_device_keeps_the_slice_of_a_forgotten_copy() -> Result<()> {
    let sim = lazy(Profile::Discrete);
    let memory = Memory::new(sim.clone());
    let (mut buffer, mut bytes) = (memory.alloc::<u8>(512)?, [1; 512]);

    let mut upload = buffer.copy_from_slice(0, &bytes);
    assert!(upload.poll().is_pending());
    mem::forget(upload);
    bytes.fill(2);
    sim.drain();

    let mut download = buffer.copy_to_slice(0, &mut bytes);
    assert!(download.poll().is_pending());
    mem::forget(download);
    sim.drain();
    assert_eq!((buffer.to_vec()?, bytes), (vec![1; 512], [2; 512]));
    Ok(())
}

#[test]
fn a_forgotten_dma_guard_keeps_its_block_when_the_other_parts_go() {
    on_each(|_, memory| {
        let mut first = memory.alloc_with::<u8>(512, Options::pinned().movable())?;
        let (queue, second) = (memory.queue()?, first.split_off(256)?);
        mem::forget(second.into_dma_target(Contents::Keep, &queue)?);
        drop((first, queue));

        memory.finish().wait()?;
        assert_eq!((memory.compact(u64::MAX).wait()?, memory.trim()?), (0, 0));
        let stats = memory.stats();
        assert_eq!(stats.device.used + stats.host.used, 512);
        Ok(())
    });
}

#[test]
fn a_planned_buffer_with_a_forgotten_guard_is_waited_for_and_survives_a_forgotten_arena() {
    const TABLE: Table<2> = Table::new(512, 256, [Entry::new(0, 512), Entry::new(256, 256)]);
    on_each(|sim, memory| {
        let (queue, mut arena) = (memory.queue()?, Arena::new(memory, &TABLE)?);
        mem::forget(paint(sim, &mut arena.alloc(512)?, &queue, 1)?);
        let tried = arena.request::<u8>(1, 256).try_now();
        assert_eq!(tried.err(), Some(Error::Busy(Busy::InFlight)));

        let mut next = arena.alloc::<u8>(256)?;
        next.write(..)?.fill(2);
        mem::forget(arena);
        memory.trim()?;
        sim.drain();
        assert_eq!(next.to_vec()?, [2; 256]);
        Ok(())
    });
}
