//! Rule 11: hints never fail a program.

use hetmem::backend::FaultKind;
use hetmem::{Advice, Destination, Error, Hint, Memory, Options, Prefetcher};

use super::{lazy, on_each, paint};

const EVERYWHERE: [Destination; 3] =
    [Destination::Device, Destination::Host, Destination::Peer(u32::MAX)];

#[test]
fn a_hint_about_another_memory_is_declined() {
    on_each(|sim, memory| {
        let theirs = Memory::new(lazy(sim.profile())).alloc::<u8>(512)?;
        let (prefetcher, declined) = (Prefetcher::new(memory), Hint::Declined(Error::OtherMemory));
        assert_eq!(prefetcher.prefetch(&theirs, Destination::Device), declined);
        assert_eq!(prefetcher.advise(&theirs, Advice::ReadMostly), declined);
        assert_eq!(sim.counters().calls, 0);
        Ok(())
    });
}

#[test]
fn hints_beside_a_live_slice_or_guard_disturb_neither() {
    on_each(|sim, memory| {
        let (queue, mut buffer) = (memory.queue()?, memory.alloc_with(512, Options::unified())?);
        drop(paint(sim, &mut buffer, &queue, 1)?);
        let hint = || _ = EVERYWHERE.map(|to| Prefetcher::new(memory).prefetch(&buffer, to));

        let slice = buffer.read(..)?;
        hint();
        sim.drain();
        assert_eq!(*slice, [1; 512]);
        drop(slice);

        let guard = buffer.device(.., &queue)?;
        hint();
        sim.launch(&[&guard], |args| assert_eq!(args.input::<u8>(0), [1; 512]))
    });
}

#[test]
fn a_driver_that_fails_in_a_hint_fails_nothing_else() {
    on_each(|sim, memory| {
        let (queue, prefetcher) = (memory.queue()?, Prefetcher::new(memory));
        for (options, nth) in [Options::plain(), Options::unified()]
            .into_iter()
            .flat_map(|options| (1..8).map(move |nth| (options, nth)))
        {
            let mut buffer = memory.alloc_with(512, options)?;
            buffer.write(..)?;
            drop(paint(sim, &mut buffer, &queue, nth as u8)?);
            sim.fail_call(nth, FaultKind::Failed);
            for to in EVERYWHERE {
                prefetcher.prefetch(&buffer, to);
                prefetcher.advise(&buffer, Advice::PreferredLocation(to));
            }
            sim.fail_call(0, FaultKind::Failed);
            assert_eq!(buffer.to_vec()?, [nth as u8; 512]);
        }
        Ok(())
    });
}
