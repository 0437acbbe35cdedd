//! Managed memory on a device that cannot share it with the host while a kernel runs.

use hetmem::sim::{Profile, Sim};
use hetmem::{Advice, Busy, Config, Destination, Error, Hint, Options, Prefetcher, Result};

use crate::{KIB, MIB, Rig};

#[test]
fn the_host_writes_a_new_buffer_while_a_kernel_runs_on_another() -> Result<()> {
    for seed in 0..8 {
        let Rig { sim, memory } = &Rig::new(Profile::Jetson, seed);
        let queue = memory.queue()?;
        let mut running = memory.alloc_with::<u8>(4 * KIB, Options::unified())?;
        sim.hold(queue.id());
        sim.launch(&[&running.device_mut(.., &queue)?], |args| args.output::<u8>(0).fill(1))?;

        let mut fresh = memory.alloc_with::<u8>(4 * KIB, Options::unified())?;
        fresh.write(..)?.fill(2);
        assert_eq!(running.map(..).try_now().map(drop), Err(Error::Busy(Busy::InFlight)));
        assert!(sim.is_busy(queue.id()));

        sim.resume(queue.id());
        drop(fresh.device(.., &queue)?);
        assert_eq!((running.to_vec()?, fresh.to_vec()?), (vec![1; 4 * KIB], vec![2; 4 * KIB]));
    }
    Ok(())
}

#[test]
fn hints_are_unsupported_without_an_error_a_call_or_a_count() -> Result<()> {
    let Rig { sim, memory } = &Rig::with(Sim::new(Profile::Jetson, 3), Config::new());
    let buffer = memory.alloc_with::<u8>(MIB, Options::unified())?;
    let (prefetcher, calls) = (Prefetcher::new(memory), sim.counters().calls);
    for to in [Destination::Device, Destination::Host] {
        assert!(!prefetcher.supports(&buffer, to));
        assert_eq!(prefetcher.prefetch(&buffer, to), Hint::Unsupported);
        assert_eq!(prefetcher.advise(&buffer, Advice::PreferredLocation(to)), Hint::Unsupported);
        assert_eq!(prefetcher.prefetch_all(&[&buffer, &buffer, &buffer], to), 0);
    }
    prefetcher.finish().try_now()?;
    assert_eq!(prefetcher.stats(), Default::default());
    assert_eq!((prefetcher.stats().hit_rate(), sim.counters().calls), (0.0, calls));
    Ok(())
}
