//! Freed memory that was reused too early, or not at all.

use hetmem::sim::{Profile, Sim};
use hetmem::{Buffer, Cause, Config, Options, Queue, Result};

use crate::{GIB, KIB, MIB, Rig, shortage};

#[test]
fn a_block_freed_while_another_queue_reads_it_is_not_overwritten() -> Result<()> {
    for (profile, seed) in
        Profile::all().flat_map(|profile| (0..8).map(move |seed| (profile, seed)))
    {
        let config = Config::new().budget((MIB + KIB) as u64).region_size(KIB as u64);
        let Rig { sim, memory } = &Rig::with(Sim::new(profile, seed), config);
        let (first, second) = (memory.queue()?, memory.queue()?);
        let mut count = memory.alloc_with::<u32>(1, Options::pinned())?;
        let mut a = memory.alloc_on::<u8>(&first, MIB, Options::plain())?;
        let address = a.info()?.address;
        a.fill_on(.., 0x11, &first)?;
        sim.hold(second.id());
        sim.launch(&[&a.device(.., &second)?, &count.device_overwrite(.., &second)?], |args| {
            args.output::<u32>(1)[0] =
                args.input::<u8>(0).iter().filter(|&&byte| byte == 0x11).count() as u32;
        })?;
        drop(a);

        let calls = sim.counters().calls;
        let mut b = memory.alloc_on::<u8>(&first, MIB, Options::plain().unspecified())?;
        assert_eq!(sim.counters().calls, calls, "taking a pending block calls no driver");
        assert_eq!(b.info()?.address, address);
        b.fill_on(.., 0xFF, &first)?;
        sim.drain();
        sim.resume(second.id());
        assert_eq!(count.get(0)? as usize, MIB, "{profile}");
        assert_eq!(b.get(MIB - 1)?, 0xFF);
    }
    Ok(())
}

#[test]
fn a_plain_allocation_waits_for_a_pending_block_and_a_try_says_why_not() -> Result<()> {
    let Rig { sim, memory } = &Rig::with_budget(Sim::new(Profile::Discrete, 4).lazy(), MIB);
    let queue = memory.queue()?;
    memory.alloc::<u8>(MIB)?.fill_on(.., 1, &queue)?;
    let refused =
        shortage(memory.request::<u8>(MIB, Options::plain()).try_now(), Cause::FencesPending);
    assert_eq!((refused.used, refused.pending), (0, MIB as u64));
    assert!(sim.is_busy(queue.id()));
    memory.alloc::<u8>(MIB)?;
    assert!(!sim.is_busy(queue.id()));
    Ok(())
}

#[test]
fn an_idle_region_is_released_for_a_larger_request() -> Result<()> {
    let Rig { sim, memory } = &Rig::with_budget(Sim::new(Profile::Discrete, 5), GIB);
    drop(memory.alloc::<u8>(512 * MIB)?);
    let _larger = memory.alloc::<u8>(768 * MIB)?;
    assert_eq!(memory.stats().device.reserved, 768 << 20);
    assert!(sim.counters().peak_bytes <= 1 << 30);
    Ok(())
}

fn blocks_on_two_queues(rig: &Rig, queues: &[Queue; 2]) -> Result<Vec<Buffer<u8>>> {
    let on_queue = |queue| {
        let mut block = rig.memory.alloc::<u8>(MIB)?;
        block.fill_on(..256, 1, queue).map(|()| block)
    };
    queues.iter().cycle().take(64).map(on_queue).collect()
}

#[test]
fn blocks_freed_on_two_queues_merge_and_kept_ones_are_named_as_fragmentation() -> Result<()> {
    let grown = Config::new().budget(64 << 20);
    for config in [grown, grown.region_size(64 << 20)] {
        let rig = Rig::with(Sim::new(Profile::Discrete, 6), config);
        let queues = [rig.memory.queue()?, rig.memory.queue()?];
        let mut blocks = blocks_on_two_queues(&rig, &queues)?;
        blocks.sort_by_key(|block| block.info().unwrap().address);
        let odd: Vec<_> = blocks.into_iter().skip(1).step_by(2).collect();
        rig.sim.drain();
        let refused = shortage(rig.memory.alloc::<u8>(2 * MIB), Cause::Fragmentation);
        assert_eq!((refused.free(), refused.largest_free), (32 << 20, 1 << 20));
        assert!(
            refused.to_string().ends_with("free 32.0 MiB, largest free block 1.0 MiB)"),
            "{refused}"
        );

        drop(odd);
        drop(blocks_on_two_queues(&rig, &queues)?);
        rig.sim.drain();
        rig.memory.alloc::<u8>(64 * MIB)?;
    }
    Ok(())
}

#[test]
fn a_block_that_fits_is_not_refused() -> Result<()> {
    const POOL: usize = 1_000_192;
    let config = Config::new().budget(POOL as u64).region_size(POOL as u64);
    let Rig { memory, .. } = &Rig::with(Sim::new(Profile::Discrete, 16), config);
    drop(memory.alloc::<u8>(POOL)?);

    let first = memory.alloc::<u8>(66_048)?;
    let _rest = memory.alloc::<u8>(memory.stats().largest_available as usize)?;
    assert_eq!(memory.stats().device.available(), 0);
    drop(first);
    memory.alloc::<u8>(66_048)?;
    Ok(())
}
