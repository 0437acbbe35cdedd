//! Buffers from a plan's table.
#![allow(unsafe_code)]

use std::array;

use hetmem::plan::{Arena, Entry, Misfit, Table};
use hetmem::sim::{Profile, Sim};
use hetmem::trace::{Kind, Role};
use hetmem::{
    Align, Buffer, Busy, Cause, Config, Error, Fixed, Flags, Manager, Memory, NoLock, Options,
    Result,
};

use crate::{Tape, open};

/// The last block takes the place of the first two.
const PLAN: Table<3> =
    Table::new(2000, 256, [Entry::new(0, 1000), Entry::new(1024, 976), Entry::new(512, 1024)]);

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Wide([u8; 64]);

// SAFETY: it is plain bytes, with no padding.
unsafe impl hetmem::bytemuck::Zeroable for Wide {}
// SAFETY: as above.
unsafe impl hetmem::Pod for Wide {}

#[track_caller]
fn misfit<T>(result: Result<T>) -> (usize, Misfit) {
    match result.map(drop) {
        Err(Error::Plan { entry, problem }) => (entry, problem),
        other => panic!("expected a misfit, not {other:?}"),
    }
}

fn address(buffer: &Buffer<u8>) -> u64 {
    buffer.info().unwrap().address.unwrap()
}

#[test]
fn frame_after_frame_gets_the_same_places_and_fresh_zeros() -> Result<()> {
    for profile in Profile::all() {
        let (sim, memory) = open(profile, 1);
        let (queue, mut arena) = (memory.queue()?, Arena::new(&memory, &PLAN)?);
        let mut places = Vec::new();
        for entry in PLAN.entries().iter().cycle().take(9) {
            let mut buffer = arena.alloc::<u8>(entry.size as usize)?;
            assert!(buffer.read(..)?.iter().all(|&byte| byte == 0), "{profile}");
            buffer.fill_on(.., 1, &queue)?;
            places.push(address(&buffer) - entry.offset);
            assert_eq!(memory.validate(), Ok(()));
        }
        assert_eq!(places, [places[0]; 9]);
        drop(arena);
        memory.finish().wait()?;
        memory.trim()?;
        let stats = memory.stats();
        assert_eq!((stats.allocations, stats.frees, stats.device.reserved), (10, 10, 0));
        assert_eq!(sim.misuses(), []);
    }
    Ok(())
}

#[test]
fn a_live_neighbour_is_named_and_a_busy_one_is_waited_for() -> Result<()> {
    let (sim, memory) = open(Profile::Discrete, 1);
    let (queue, mut arena) = (memory.queue()?, Arena::new(&memory, &PLAN)?);
    let (first, mut second) = (arena.alloc::<u8>(1000)?, arena.alloc::<u8>(976)?);
    assert_eq!(misfit(arena.alloc_entry::<u8>(0, 1)), (0, Misfit::NeighbourLive(0)));
    drop(first);
    let refusal = arena.alloc::<u8>(1).unwrap_err().to_string();
    assert_eq!(refusal, "entry 2 of the plan overlaps entry 1, whose buffer is still live");

    sim.hold(queue.id());
    second.fill_on(.., 1, &queue)?;
    drop(second);
    assert_eq!(arena.request::<u8>(2, 1).try_now().unwrap_err(), Error::Busy(Busy::InFlight));
    assert_eq!(arena.next_entry(), 2);
    sim.resume(queue.id());
    arena.alloc::<u8>(1)?;
    assert!(!sim.is_busy(queue.id()));
    Ok(())
}

#[test]
fn a_table_or_a_request_that_does_not_fit_is_refused() -> Result<()> {
    let (_, memory) = open(Profile::Noncoherent, 1);
    let check = |align, offset, size| {
        let table = Table::new(256, align, [Entry::new(0, 8), Entry::new(offset, size)]);
        Arena::new(&memory, &table).map(drop)
    };
    let off = |bytes| Misfit::Misaligned(Align::at_least(bytes));
    assert_eq!(misfit(check(1, 224, 33)), (1, Misfit::OutsideArena));
    assert_eq!(misfit(check(1, 32, u64::MAX)), (1, Misfit::OutsideArena));
    assert_eq!(misfit(check(8, 8, 8)), (1, off(32)), "they would share a cache line");
    check(64, 32, 8)?;
    let paged = Options::plain().align(Align::at_least(1024));
    assert_eq!(misfit(Arena::with_options(&memory, &PLAN, paged)), (2, off(1024)));
    assert!(matches!(check(24, 96, 8), Err(Error::Invalid(_))));
    check(1, 224, 32)?;
    let movable = Options::plain().prefer(Flags::MOVABLE);
    assert!(matches!(Arena::with_options(&memory, &PLAN, movable), Err(Error::Invalid(_))));
    assert_eq!(memory.stats().device.used, 0);

    let mut arena = Arena::new(&memory, &PLAN)?;
    assert_eq!(misfit(arena.alloc::<u32>(251)), (0, Misfit::TooSmall(1000)));
    assert_eq!(misfit(arena.alloc::<u64>(usize::MAX)), (0, Misfit::TooSmall(1000)));
    assert_eq!(misfit(arena.alloc_entry::<u8>(3, 1)), (3, Misfit::Absent));
    let lines = Table::new(256, 128, [Entry::new(0, 64), Entry::new(96, 64)]);
    let mut lines = Arena::new(&memory, &lines)?;
    lines.alloc::<Wide>(1)?;
    assert_eq!(misfit(lines.alloc::<Wide>(1)), (1, off(64)));
    let nothing = Table::new(0, 1, []);
    assert_eq!(misfit(Arena::new(&memory, &nothing)?.alloc::<u8>(0)), (0, Misfit::Absent));

    let (_, jetson) = open(Profile::Jetson, 1);
    let exclusive = Arena::with_options(&jetson, &PLAN, Options::unified());
    assert!(matches!(exclusive, Err(Error::NoSuchMemory { .. })));
    Ok(())
}

#[test]
fn a_buffer_that_outlives_its_arena_keeps_only_the_bytes_from_its_start() -> Result<()> {
    let (_, memory) = open(Profile::Coherent, 1);
    let tape = Tape::of(&memory);
    let mut arena = Arena::new(&memory, &PLAN)?;
    let survivor = arena.alloc_entry::<u8>(1, 976)?;
    assert!(survivor.info()?.flags.contains(Flags::PLANNED));
    let noted = tape.kinds().into_iter().filter_map(|kind| match kind {
        Kind::Alloc { reserved, offset, role, .. } => Some((role, reserved, offset)),
        _ => None,
    });
    let noted: Vec<_> = noted.collect();
    let start = noted[0].2;
    assert_eq!(noted, [(Role::User, 2048, start), (Role::Planned, 0, start + 1024)]);
    assert_eq!(memory.stats().device.used, 2048);
    drop(arena);
    assert_eq!(memory.stats().device.used, 1024);
    drop(survivor);
    assert_eq!(memory.stats().device.used, 0);
    memory.validate()
}

#[test]
fn a_full_table_of_buffers_is_emptied_of_pending_frees_and_then_named() -> Result<()> {
    let table = Table::<4>::new(1024, 256, array::from_fn(|at| Entry::new(256 * at as u64, 256)));
    let sim = Sim::new(Profile::Coherent, 1).lazy();
    let memory = &Manager::<_, NoLock, Fixed<3>>::new(sim, Config::new());
    let (queue, mut arena) = (memory.queue()?, Arena::new(&memory, &table)?);
    let _first = arena.alloc::<u8>(256)?;
    arena.alloc::<u8>(256)?.fill_on(.., 1, &queue)?;
    let _third = arena.alloc::<u8>(256)?;
    let Err(Error::OutOfMemory(shortage)) = arena.alloc::<u8>(256) else { panic!("it fitted") };
    assert_eq!(shortage.cause, Cause::Slots(hetmem::TableKind::Buffers));
    drop(arena);
    memory.validate()
}

/// Any table at all is safe: an entry is refused exactly when it overlaps a live one, and neither
/// other entries nor ordinary allocations disturb a buffer, before or after the arena goes.
#[test]
fn random_tables_never_let_buffers_meet() -> Result<()> {
    const N: usize = 10;
    for (seed, profile) in (0..120).zip(Profile::all().cycle()) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let entries: [_; N] =
            array::from_fn(|_| Entry::new(256 * rng.u64(..12), 250 * rng.u64(..5)));
        let (table, sim) = (Table::new(4000, 256, entries), Sim::new(profile, seed));
        let memory = Memory::with_config(sim.clone(), Config::new().region_size(8192));
        let (queue, mut arena) = (memory.queue()?, Arena::new(&memory, &table)?);
        let mut live: [Option<Buffer<u8>>; N] = Default::default();
        let intact = |buffer: &Buffer<u8>, index: usize| {
            buffer.read(..).unwrap().iter().all(|&byte| byte == index as u8 + 1)
        };
        let overlap = |a: Entry, b: Entry| {
            a.offset.max(b.offset) < (a.offset + a.size).min(b.offset + b.size)
        };
        let intrude =
            |len| memory.alloc_on::<u8>(&queue, len, Options::plain())?.fill(.., 0xff).wait();
        for _ in 0..60 {
            let index = rng.usize(..N);
            if let Some(buffer) = live[index].take() {
                assert!(rng.bool() || intact(&buffer, index), "seed {seed}");
                continue;
            }
            let blocks = |at: usize| live[at].is_some() && overlap(entries[at], entries[index]);
            match arena.alloc_entry::<u8>(index, entries[index].size as usize) {
                Err(Error::Plan { problem: Misfit::NeighbourLive(at), .. }) => assert!(blocks(at)),
                buffer => {
                    assert!(!(0..N).any(blocks), "seed {seed}");
                    live[index].insert(buffer?).fill_on(.., index as u8 + 1, &queue)?;
                }
            }
            assert_eq!(memory.validate(), Ok(()));
        }
        drop(arena);
        for (index, buffer) in live.into_iter().enumerate() {
            assert_eq!(memory.validate(), Ok(()));
            intrude(256 * rng.usize(1..5))?;
            assert!(buffer.is_none_or(|buffer| intact(&buffer, index)), "seed {seed}");
        }
        memory.finish().wait()?;
        memory.trim()?;
        assert_eq!((memory.stats().device.reserved, sim.misuses()), (0, vec![]), "seed {seed}");
    }
    Ok(())
}
