//! Blocks and regions that go from one thread to another.

use hetmem::{Flags, Options, Result};
use hetmem_threads::{below, coin, explore, one_of, together};

use super::rig::{Known, Rig, UNIT, any_profile, drive, regions_of};

const THREADS: usize = 3;

/// Allocates a unit, uses it, and drops it, often with work in flight.
fn churn(rig: &Rig, options: Options) -> Result<()> {
    let queue = rig.memory.queue()?;
    for _ in 0..2 {
        let mut known = match coin() {
            true => rig.zeros(1, options)?,
            false => Known::zeroed(rig.memory.alloc_on(&queue, UNIT, options)?),
        };
        let all = known.all();
        if coin() {
            known.change_on_host(all.clone())?;
        }
        rig.change_on_device(&mut known, all.clone(), &queue)?;
        match below(4) {
            0 => known.verify(),
            1 => std::mem::forget(known.buffer.device(.., &queue)?),
            _ => rig.check_on_device(&known, all, &queue)?,
        }
    }
    Ok(())
}

/// There is room for what is live and no more, so every block is reused as soon as it may be.
#[test]
fn a_freed_block_is_reused_only_after_its_work_and_nobody_runs_out() {
    explore(60, || {
        let budget = (THREADS * UNIT) as u64;
        let config = regions_of(THREADS).budget(budget).host_budget(budget);
        Rig::run(any_profile(), config, |rig| {
            together(0..THREADS, |_| churn(rig, Options::plain()).unwrap());
            let stats = rig.memory.stats();
            assert_eq!((stats.allocations, stats.failures), (2 * THREADS as u64, 0));
            Ok(())
        });
    });
}

#[test]
fn regions_come_and_go_within_the_budget() {
    explore(60, || {
        let budget = (2 * UNIT) as u64;
        Rig::run(any_profile(), regions_of(1).budget(budget).host_budget(budget), |rig| {
            together(0..3, |thread| match thread {
                0 => (0..3).for_each(|_| {
                    match below(3) {
                        0 => rig.memory.reclaim(),
                        1 => drive(rig.memory.finish()),
                        _ => rig.memory.trim().map(drop),
                    }
                    .and_then(|()| rig.memory.validate())
                    .unwrap();
                }),
                _ => {
                    let flags = one_of(&[Flags::empty(), Flags::DEDICATED]);
                    churn(rig, Options::plain().require(flags)).unwrap();
                }
            });
            let stats = rig.memory.stats();
            assert!(stats.device.peak_reserved.max(stats.host.peak_reserved) <= budget);
            let budgets = if stats.host.peak_reserved > 0 { 2 } else { 1 };
            assert!(rig.sim.counters().peak_bytes <= budgets * budget, "as the driver saw it");
            Ok(())
        });
    });
}
