//! Real threads share one memory, under each lock that allows it, on every simulated device.
//!
//! `HETMEM_SEEDS=200` runs each test that many times, on the devices in turn.

use fastrand::Rng;
use hetmem::sim::{Profile, Sim};
use hetmem::{
    Buffer, Config, CriticalSectionLock, Growable, Lock, Manager, Memory, Options, Queue, Result,
    SpinLock, StdLock,
};

use crate::together;

const THREADS: u32 = 4;
/// Elements in each thread's part: a whole number of granules on every device.
const PART: usize = 1024;

type Scenario = fn(&Sim, &Memory, u64) -> Result<()>;

fn locked_by<L: Lock + Send + Sync + 'static>(sim: Sim, config: Config) -> Memory {
    Manager::<_, L, Growable>::new(sim, config).into()
}

fn under(
    open: fn(Sim, Config) -> Memory,
    config: fn(Profile) -> Config,
    scenario: Scenario,
) -> Result<()> {
    let profiles: Vec<Profile> = Profile::all().collect();
    for seed in hetmem_models::seeds(8) {
        let profile = profiles[seed as usize % profiles.len()];
        let sim = Sim::new(profile, seed);
        let memory = open(sim.clone(), config(profile));
        println!("{profile} with seed {seed}");
        scenario(&sim, &memory, seed)?;
        memory.validate()?;
        drop(memory);
        assert_eq!(sim.misuses(), []);
        assert_eq!(sim.counters().live_regions, 0);
    }
    Ok(())
}

fn counting(from: u32, len: usize) -> Vec<u32> {
    (from..).take(len).collect()
}

fn add_on_device(sim: &Sim, buffer: &mut Buffer<u32>, amount: u32, queue: &Queue) -> Result<()> {
    sim.launch(&[&buffer.device_mut(.., queue)?], move |args| {
        args.output::<u32>(0).iter_mut().for_each(|value| *value += amount);
    })
}

/// Each side is newer in every other stripe, and all threads read overlapping ranges on both.
fn readers(sim: &Sim, memory: &Memory, seed: u64) -> Result<()> {
    const STRIPE: usize = 64;
    let (queue, len) = (memory.queue()?, 4 * PART);
    let mut shared = memory.alloc::<u32>(len)?;
    for round in 0..10 {
        let expected = counting(round << 16, len);
        for (index, stripe) in expected.chunks(STRIPE).enumerate() {
            let (range, stripe) = (index * STRIPE..(index + 1) * STRIPE, stripe.to_vec());
            if index % 2 == 0 {
                shared.overwrite(range)?.copy_from_slice(&stripe);
            } else {
                let guard = shared.device_overwrite(range, &queue)?;
                sim.launch(&[&guard], move |args| args.output(0).copy_from_slice(&stripe))?;
            }
        }

        let before = shared.info()?.transfers;
        together(0..THREADS, |thread| {
            let mut rng = Rng::with_seed(seed << 16 | u64::from(round * THREADS + thread));
            let queue = memory.queue()?;
            for _ in 0..8 {
                let start = rng.usize(..len);
                let range = start..rng.usize(start..=len);
                if rng.bool() {
                    assert_eq!(*shared.read(range.clone())?, expected[range]);
                    continue;
                }
                let mut copy = memory.alloc_on::<u32>(&queue, range.len(), Options::plain())?;
                sim.launch(
                    &[&shared.device(range.clone(), &queue)?, &copy.device_overwrite(.., &queue)?],
                    |args| args.output::<u32>(1).copy_from_slice(args.input(0)),
                )?;
                assert_eq!(copy.to_vec()?, expected[range]);
            }
            Ok(())
        })?;

        // However many asked for it, no stripe moved twice.
        let (after, half) = (shared.info()?.transfers, shared.byte_len() / 2);
        assert!(after.bytes_to_host - before.bytes_to_host <= half);
        assert!(after.bytes_to_device - before.bytes_to_device <= half);
    }
    Ok(())
}

/// Each thread takes its own part of one buffer back and forth, on its own queue.
fn parts(sim: &Sim, memory: &Memory, _: u64) -> Result<()> {
    const ROUNDS: u32 = 30;
    let len = THREADS as usize * PART;
    let mut whole = memory.alloc::<u32>(len)?;
    whole.copy_from_slice(0, &counting(0, len)).wait()?;
    let cuts = (0..THREADS as usize).rev().map(|index| whole.split_off(index * PART));
    let mut parts = cuts.collect::<Result<Vec<_>>>()?;

    together(&mut parts, |part| {
        let (queue, first) = (memory.queue()?, part.get(0)?);
        for round in 1..=ROUNDS {
            part.write(..)?.iter_mut().for_each(|value| *value += 1);
            add_on_device(sim, part, 2, &queue)?;
            assert_eq!(part.get(PART - 1)?, first + PART as u32 - 1 + 3 * round);
        }
        Ok(())
    })?;

    for part in parts.into_iter().rev() {
        whole.join(part).expect("the parts are neighbours");
    }
    assert_eq!(*whole.read(..)?, counting(3 * ROUNDS, len));
    Ok(())
}

/// Each thread holds one buffer, and drops many with work in flight. What is live always fits, and
/// what is pending soon would not.
fn churn(sim: &Sim, memory: &Memory, seed: u64) -> Result<()> {
    together(0..THREADS, |thread| {
        let (mut rng, queue) = (Rng::with_seed(seed << 8 | u64::from(thread)), memory.queue()?);
        for round in 0..100 {
            let (len, first) = (rng.usize(PART / 2..=PART), thread << 24 | round << 12);
            let mut buffer = match rng.bool() {
                true => memory.alloc::<u32>(len)?,
                false => memory.alloc_on(&queue, len, Options::plain())?,
            };
            assert_eq!(*buffer.read(..)?, vec![0; len]);
            buffer.write(..)?.copy_from_slice(&counting(first, len));
            add_on_device(sim, &mut buffer, 5, &queue)?;
            if rng.bool() {
                assert_eq!(*buffer.read(..)?, counting(first + 5, len));
                add_on_device(sim, &mut buffer, 1, &queue)?;
            }
        }
        Ok(())
    })?;
    let stats = memory.stats();
    assert_eq!((stats.allocations, stats.frees, stats.failures), (400, 400, 0));
    assert!(stats.device.peak_reserved <= TIGHT_BUDGET);
    Ok(())
}

/// A region for each thread: so one is always empty, or will be, when a thread allocates.
const TIGHT_BUDGET: u64 = THREADS as u64 * REGION;
const REGION: u64 = (PART * size_of::<u32>()) as u64;
const TIGHT: Config =
    Config::new().budget(TIGHT_BUDGET).host_budget(TIGHT_BUDGET).region_size(REGION);

/// Threads move and evict each other's buffers. Each holds at most one at a time, so there is always
/// room to be made.
fn crowd(sim: &Sim, memory: &Memory, seed: u64) -> Result<()> {
    together(0..3, |thread| {
        let (mut rng, queue) = (Rng::with_seed(seed << 8 | thread), memory.queue()?);
        let worked = |first, len| -> Result<(Buffer<u32>, u32)> {
            let mut buffer = memory.alloc_with(len, Options::plain().movable())?;
            buffer.overwrite(..)?.copy_from_slice(&counting(first, len));
            add_on_device(sim, &mut buffer, 1, &queue).map(|()| (buffer, first + 1))
        };
        let own = (0..8).map(|_| worked(rng.u32(..1 << 30), PART / 2));
        let mut own = own.collect::<Result<Vec<_>>>()?;
        for turn in 0..80 {
            let (buffer, first) = &mut own[turn % 8];
            let expected = counting(*first, buffer.len());
            match rng.u8(..8) {
                0 | 1 => (*buffer, *first) = worked(rng.u32(..1 << 30), rng.usize(1..=PART / 2))?,
                2 => _ = memory.compact(rng.u64(..3000)).wait()?,
                3 => assert!(*buffer.read(..)? == expected),
                4 => sim.launch(&[&buffer.device(.., &queue)?], move |args| {
                    assert!(args.input::<u32>(0) == expected);
                })?,
                _ => add_on_device(sim, buffer, 3, &queue).map(|()| *first += 3)?,
            }
        }
        for (buffer, first) in own {
            assert!(*buffer.read(..)? == counting(first, buffer.len()));
        }
        Ok(())
    })?;
    let stats = memory.stats();
    assert!(stats.moves.relocations + stats.moves.evictions > 0);
    assert_eq!(stats.device.used, 0);
    Ok(())
}

/// One region, which where plain buffers can be evicted holds only half of them.
fn crowded(profile: Profile) -> Config {
    let evicts = matches!(profile, Profile::Discrete | Profile::MetalDiscrete);
    let budget = if evicts { 24 << 10 } else { 64 << 10 };
    Config::new().budget(budget).region_size(budget)
}

macro_rules! under_each_lock {
    ($($name:ident: $open:expr),*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn many_read_one_stale_buffer() -> Result<()> {
                under($open, |_| Config::new(), readers)
            }

            #[test]
            fn owned_parts_work_apart() -> Result<()> {
                under($open, |_| Config::new(), parts)
            }

            #[test]
            fn churn_stays_within_a_tight_budget() -> Result<()> {
                under($open, |_| TIGHT, churn)
            }

            #[test]
            fn nothing_is_lost_to_compaction_and_eviction() -> Result<()> {
                under($open, crowded, crowd)
            }
        }
    )*};
}

under_each_lock!(
    default_lock: Memory::with_config,
    std_lock: locked_by::<StdLock>,
    spin_lock: locked_by::<SpinLock>,
    critical_section_lock: locked_by::<CriticalSectionLock>
);
