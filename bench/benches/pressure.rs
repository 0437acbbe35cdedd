//! Eviction beside least-recently-used and Belady's offline rule, and compaction beside the peak.
//!
//! Every figure is a count of bytes or accesses on the simulator, so it is the same on any machine.
//! `cargo bench --bench pressure -- [FOLDER]` replays the lifetime CSVs called `minimalloc_*` in
//! `FOLDER` or in `$HETMEM_TRACES`; without either, tight packings are generated.

use std::error::Error;

use fastrand::Rng;
use hetmem::sim::{Profile, Sim};
use hetmem::{Buffer, Config, Memory, Options};
use hetmem_bench::{PACKING_PREFIX, Target, report, trace_files};
use hetmem_readers::trace::{Event, Trace};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const BUFFER: usize = 16 << 10;
const ROOM: usize = 64;
/// Laps that are left out of the figures, for all three rules, while the order is learnt.
const LEARNING: usize = 3;
const LAPS: usize = 40;

fn main() -> Result<()> {
    for count in [ROOM * 5 / 4, ROOM * 2, ROOM * 4] {
        let mut random = Rng::with_seed(count as u64);
        let cyclic: Vec<_> = (0..count).collect();
        let there_and_back: Vec<_> = (0..count).chain((0..count).rev()).collect();
        for (name, lap) in [("cyclic", cyclic), ("forward then backward", there_and_back)] {
            let (order, skip) = (lap.repeat(LEARNING + LAPS), LEARNING * lap.len());
            let (uploads, hit_rate) = measure(count, &order, skip)?;
            let [lru, belady] = [lru, belady].map(|rule| misses(&order, skip, rule));
            println!("{count} buffers, {name}: {uploads} uploads; Belady {belady}, LRU {lru}");
            report("  bytes uploaded, over Belady's", uploads / belady, Target::AtMost(1.15));
            report("  accesses that found their buffer", hit_rate, Target::AtLeast(0.9));
        }
        let order: Vec<_> = (0..LAPS * count).map(|_| random.usize(..count)).collect();
        let (uploads, lru) = (measure(count, &order, 0)?.0, misses(&order, 0, lru));
        println!(
            "{count} buffers, random: {uploads} uploads; Belady {}, LRU {lru}",
            misses(&order, 0, belady)
        );
        report("  bytes uploaded, over LRU's", uploads / lru, Target::AtMost(1.05));
    }
    for trace in traces()? {
        let (arena, moved) = tightest_arena(&trace)?;
        println!("{}: compaction moved {moved:.2} times the bytes allocated", trace.name());
        report("  arena over peak", arena, Target::AtMost(1.02));
    }
    Ok(())
}

/// Buffers' worth of bytes uploaded after the first `skip` accesses, and the share that were hits.
fn measure(count: usize, order: &[usize], skip: usize) -> Result<(f64, f64)> {
    let sim = Sim::new(Profile::Discrete, 1);
    let memory = Memory::with_config(sim.clone(), Config::new().budget((ROOM * BUFFER) as u64));
    let (queue, mut buffers) = (memory.queue()?, Vec::new());
    for index in 0..count {
        let mut buffer = memory.alloc_with::<u32>(BUFFER / 4, Options::plain().movable())?;
        buffer.overwrite(..)?.fill(index as u32);
        buffers.push(buffer);
    }
    let (mut uploaded, mut hits) = (0, 0);
    for (time, &index) in order.iter().enumerate() {
        if time == skip {
            (uploaded, hits) = (sim.counters().bytes_to_device, 0);
        }
        hits += u32::from(!buffers[index].info()?.evicted);
        let check = move |words: &[u32]| assert!(words.iter().all(|&word| word == index as u32));
        sim.launch(&[&buffers[index].device(.., &queue)?], move |args| check(args.input(0)))?;
    }
    memory.finish().wait()?;
    assert_eq!(sim.misuses(), []);
    let uploads = (sim.counters().bytes_to_device - uploaded) as f64 / BUFFER as f64;
    Ok((uploads, f64::from(hits) / (order.len() - skip) as f64))
}

/// How much a rule wants to evict `buffer` at `time`.
type Rule = fn(order: &[usize], time: usize, buffer: usize) -> Option<usize>;

fn lru(order: &[usize], time: usize, buffer: usize) -> Option<usize> {
    order[..time].iter().rev().position(|&earlier| earlier == buffer)
}

fn belady(order: &[usize], time: usize, buffer: usize) -> Option<usize> {
    order[time..].iter().position(|&later| later == buffer)
}

/// The misses after the first `skip` accesses, when the buffer that `rule` puts furthest is evicted.
fn misses(order: &[usize], skip: usize, rule: Rule) -> f64 {
    let (mut resident, mut misses) = (Vec::new(), 0);
    for (time, buffer) in order.iter().enumerate() {
        if resident.contains(buffer) {
            continue;
        }
        misses += u32::from(time >= skip);
        let distance = |slot: &usize| rule(order, time, resident[*slot]).unwrap_or(usize::MAX);
        match (resident.len() == ROOM).then(|| (0..ROOM).max_by_key(distance)).flatten() {
            Some(slot) => resident[slot] = *buffer,
            None => resident.push(*buffer),
        }
    }
    f64::from(misses)
}

fn traces() -> Result<Vec<Trace>> {
    let files = trace_files()?;
    if files.is_empty() {
        return (0..4).map(generated).collect();
    }
    let packings = files.iter().filter(|(name, _)| name.starts_with(PACKING_PREFIX));
    packings.map(|(_, path)| Ok(Trace::read(path, None)?)).collect()
}

/// Blocks of random sizes that keep 1 MiB full.
fn generated(seed: u64) -> Result<Trace> {
    let (mut random, mut live) = (Rng::with_seed(seed), Vec::new());
    let mut csv = String::from("id,lower,upper,size\n");
    for time in 0..300 {
        live.retain(|&(upper, _)| upper > time);
        let free = 1024 - live.iter().map(|(_, size)| size).sum::<u64>();
        let (upper, size) = (time + random.u64(1..40), random.u64(1..200).min(free));
        live.push((upper, size));
        csv += &format!("{time},{time},{upper},{}\n", size << 10);
    }
    Ok(Trace::parse(&format!("generated {seed}"), csv.as_bytes(), None)?)
}

/// The first arena, in steps of 1% from the peak, in which a trace replays; and the bytes moved there.
fn tightest_arena(trace: &Trace) -> Result<(f64, f64)> {
    let allocated: u64 = trace.blocks().iter().map(|block| block.size).sum();
    for percent in 100..200 {
        let arena = trace.peak_bytes() * percent / 100;
        match replay(trace, arena) {
            Err(hetmem::Error::OutOfMemory(_)) => {}
            moved => return Ok((percent as f64 / 100.0, moved? as f64 / allocated as f64)),
        }
    }
    Err("it does not fit in twice its peak".into())
}

/// Each block is written on the host, inverted on the device, and verified when it is freed.
fn replay(trace: &Trace, arena: u64) -> hetmem::Result<u64> {
    let sim = Sim::new(Profile::Coherent, 1);
    let memory = Memory::with_config(sim.clone(), Config::new().budget(arena).region_size(arena));
    let queue = memory.queue()?;
    let noise = |index: usize| {
        let mut bytes = vec![0; trace.blocks()[index].size as usize];
        Rng::with_seed(index as u64).fill(&mut bytes);
        bytes
    };
    let mut live: Vec<Option<Buffer<u8>>> = trace.blocks().iter().map(|_| None).collect();
    for &event in trace.events() {
        match event {
            Event::Alloc(index) => {
                let bytes = noise(index);
                let buffer =
                    live[index].insert(memory.alloc_with(bytes.len(), Options::plain().movable())?);
                buffer.copy_from_slice(0, &bytes).wait()?;
                let invert = |bytes: &mut [u8]| bytes.iter_mut().for_each(|byte| *byte = !*byte);
                sim.launch(&[&buffer.device_mut(.., &queue)?], move |args| invert(args.output(0)))?;
            }
            Event::Free(index) => {
                let found = live[index].take().map_or(Ok(Vec::new()), |buffer| buffer.to_vec())?;
                assert!(found.into_iter().map(|byte| !byte).eq(noise(index)));
            }
        }
    }
    assert_eq!((sim.misuses(), memory.stats().moves.evictions), (vec![], 0));
    Ok(memory.stats().moves.bytes_moved)
}
