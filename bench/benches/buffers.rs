//! What buffers, guards and a second thread cost, on the CPU backend, where the device costs nothing.

use std::hint::black_box;
use std::sync::{Barrier, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use hetmem::cpu::Cpu;
use hetmem::pool::slots_needed;
use hetmem::{Buffer, Memory, Options, Pool, Slot};
use hetmem_bench::{Target, is_timed, race, report};

/// Calls in one round.
const CALLS: usize = 20_000;

fn main() {
    let rounds = if is_timed() { 300 } else { 1 };
    for live in [1, 64] {
        allocation(rounds, live);
    }
    guards(rounds);
    threads(rounds.div_ceil(5));
}

fn nanos_each(round: Duration) -> f64 {
    round.as_secs_f64() * 1e9 / CALLS as f64
}

/// Replaces a random one of `live` blocks with one of 256 B to 256 KiB, over and over.
fn allocation(rounds: usize, live: usize) {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut step = |_| (rng.usize(..live), rng.usize(256..512) << rng.u32(..10));
    let steps: Vec<_> = (0..CALLS).map(&mut step).collect();

    let memory = Memory::new(Cpu::new());
    let mut buffers: Vec<Option<Buffer<u8>>> = (0..live).map(|_| None).collect();
    let mut on_memory = || {
        for &(index, size) in &steps {
            buffers[index] = None;
            buffers[index] = Some(memory.alloc(size).expect("the machine has room"));
        }
    };

    let mut slots = vec![Slot::EMPTY; slots_needed(live, 1)];
    let mut pool = Pool::new(&mut slots, memory.heaps()[0].align.bytes()).expect("a power of two");
    pool.add_region(0..1 << 30).expect("the pool is empty");
    let mut blocks = vec![None; live];
    let mut on_pool = || {
        let pool = black_box(&mut pool);
        for &(index, size) in &steps {
            if let Some(block) = blocks[index].take() {
                pool.free(block).expect("the block is live");
            }
            blocks[index] = Some(pool.alloc(size as u64).expect("the region has room"));
        }
    };

    let times = race(rounds, &mut [&mut on_memory as &mut dyn FnMut(), &mut on_pool]);
    let [buffer, bare] = [times[0], times[1]].map(nanos_each);
    println!("Allocate and drop, {live} live: a buffer {buffer:.1} ns, the bare pool {bare:.1} ns");
    report("  time over the bare pool's", buffer / bare, Target::AtMost(4.0));
}

/// Takes and drops each kind of guard, on 4 KiB in the middle of a buffer that is valid there.
fn guards(rounds: usize) {
    let memory = Memory::new(Cpu::new());
    let queue = memory.queue().expect("the CPU has queues");
    let [a, mut b, c, mut d] = [(); 4].map(|()| {
        let mut buffer = memory.alloc::<u8>(1 << 20).expect("the machine has room");
        buffer.fill(.., 1).wait().expect("the CPU does not fail");
        buffer
    });
    let range = || black_box(8192..12288);
    let mutex = Mutex::new(0u64);

    fn repeated(mut call: impl FnMut()) -> impl FnMut() {
        move || (0..CALLS).for_each(|_| call())
    }
    fn used<T>(guard: hetmem::Result<T>) {
        black_box(&guard.expect("the range is valid"));
    }
    let times = race(
        rounds,
        &mut [
            &mut repeated(|| _ = black_box(&*black_box(&mutex).lock().expect("no thread panics")))
                as &mut dyn FnMut(),
            &mut repeated(|| used(black_box(&a).read(range()))),
            &mut repeated(|| used(black_box(&mut b).write(range()))),
            &mut repeated(|| used(black_box(&c).device(range(), &queue))),
            &mut repeated(|| used(black_box(&mut d).device_mut(range(), &queue))),
        ],
    );
    let mutex = nanos_each(times[0]);
    println!("A mutex, locked and unlocked: {mutex:.1} ns");
    for (name, &time) in ["read", "write", "device", "device_mut"].iter().zip(&times[1..]) {
        let guard = nanos_each(time);
        report(
            &format!("  `{name}`, {guard:.1} ns, over that"),
            guard / mutex,
            Target::AtMost(5.0),
        );
    }
}

/// Each thread allocates 64 KiB, fills it on its own queue and drops it, over and over.
fn threads(rounds: usize) {
    let shared = Memory::new(Cpu::new());
    let other = Memory::new(Cpu::new());
    let mut best = [Duration::MAX; 3];
    for _ in 0..rounds {
        let teams = [&[&shared][..], &[&shared, &shared], &[&shared, &other]];
        for (team, best) in teams.into_iter().zip(&mut best) {
            *best = together(team).min(*best);
        }
    }
    let [one, two, apart] = best.map(nanos_each);
    println!("Allocate, fill and drop 64 KiB: {one:.0} ns on one thread");
    report("  two threads' throughput over one's", 2.0 * one / two, Target::AtLeast(1.7));
    println!(
        "  with a memory each, which is all that this machine allows: {:.2}",
        2.0 * one / apart
    );
}

/// The time from the first thread's start to the last one's end.
fn together(memories: &[&Memory]) -> Duration {
    let start = Barrier::new(memories.len());
    let work = |memory: &Memory| {
        let queue = memory.queue()?;
        start.wait();
        let began = Instant::now();
        for call in 0..if is_timed() { CALLS } else { 10 } {
            let mut buffer = memory.alloc_on::<u8>(&queue, 64 << 10, Options::plain())?;
            buffer.fill_on(.., call as u8 | 1, &queue)?;
        }
        queue.finish().wait().map(|()| (began, Instant::now()))
    };
    let spans = thread::scope(|scope| {
        let running: Vec<_> = memories.iter().map(|memory| scope.spawn(|| work(memory))).collect();
        let ended = running.into_iter().map(|thread| thread.join().expect("no thread panics"));
        ended.collect::<hetmem::Result<Vec<_>>>().expect("the CPU does not fail")
    });
    let (began, ended) =
        spans.into_iter().reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).expect("a team");
    ended - began
}
