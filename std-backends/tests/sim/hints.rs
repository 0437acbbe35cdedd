use hetmem_core::backend::AdviceChange;
use hetmem_core::{Advice, Destination, ForeignRange, Hint, Memory, Options, Prefetcher};

use super::*;

#[test]
fn advice_is_kept_by_range_and_withdrawn_when_the_buffer_is_freed() {
    let sim = Sim::new(Profile::Discrete, 1);
    let memory = Memory::new(sim.clone());
    let prefetcher = Prefetcher::new(&memory);
    let buffer = memory.alloc_with::<u8>(300, Options::unified()).unwrap();
    let start = buffer.info().unwrap().address.unwrap();
    let [host, device] = [Destination::Host, Destination::Device].map(Advice::PreferredLocation);
    let calls = sim.counters().calls;
    prefetcher.advise(&buffer, Advice::ReadMostly);
    prefetcher.advise(&buffer, host);
    prefetcher.advise(&buffer.slice(200..).unwrap(), device);
    prefetcher.unadvise(&buffer.slice(100..200).unwrap(), Advice::ReadMostly);

    let found = || [99, 100, 200, 300].map(|offset| sim.advice_at(start + offset));
    let expected: [&[_]; 4] =
        [&[Advice::ReadMostly, host], &[host], &[Advice::ReadMostly, device], &[]];
    assert_eq!(found(), expected);
    drop(buffer);
    assert!(found().iter().all(Vec::is_empty));
    assert_eq!((sim.counters().calls - calls, rules(&sim)), (5, vec![]));
}

#[test]
fn foreign_managed_memory_is_prefetched_and_advised_by_address() {
    let sim = Sim::new(Profile::Discrete, 1).lazy();
    let (memory, managed) =
        (Memory::new(sim.clone()), sim.foreign_memory(Intent::Unified, 512).unwrap());
    let prefetcher = Prefetcher::new(&memory);
    let range = unsafe { ForeignRange::new(managed.address() + 12, 500) };
    assert_eq!(prefetcher.prefetch_all(&[&range, &range], Destination::Device), 2);
    assert_eq!(prefetcher.prefetch(&range, Destination::Host), Hint::Taken);
    assert_eq!(prefetcher.prefetch(&range, Destination::Peer(1)), Hint::Unsupported);
    assert_eq!(prefetcher.advise(&range, Advice::ReadMostly), Hint::Taken);

    let (count, stats) = (sim.counters(), prefetcher.stats());
    assert_eq!((count.bytes_migrated_to_device, count.bytes_migrated_to_host), (1000, 500));
    assert_eq!((stats.count, stats.bytes, stats.active), (3, 1500, 3));
    assert_eq!(sim.advice_at(managed.address() + 12), [Advice::ReadMostly]);
    prefetcher.finish().wait().unwrap();
    drop(managed);
    assert_eq!(rules(&sim), []);
}

#[test]
fn mistakes_with_hints_are_reported() {
    let sim = Sim::new(Profile::Discrete, 1).lazy();
    let (pinned, managed) = (region(&sim, "pinned", 512), region(&sim, "managed", 512));
    assert!(unsafe { sim.advise(pinned, 512, AdviceChange::Clear) }.is_err());
    assert!(unsafe { sim.migrate(A, managed, 513, Destination::Device) }.is_err());
    unsafe { sim.migrate(A, managed, 512, Destination::Device) }.unwrap();
    unsafe { sim.release(managed, 512) };
    assert_eq!(rules(&sim), [Rule::WrongHeap, Rule::OutOfRange, Rule::Unfinished]);
}
