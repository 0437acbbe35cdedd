//! Prefetches and advice: what they move, how they are counted, and that they change no byte.

use hetmem::Destination::{self, Device, Host};
use hetmem::{Advice, Buffer, Busy, Error, Hint, Prefetchable, Prefetcher, Sharing};

use crate::check::CONFIG;
use crate::expect::{Outcome, case, ensure, equal, holds, moved, refused};
use crate::trial::{GRANULE, LEN, Start, Trial, polled, stepped};

/// Some of the prefetch figures, as they have changed during a check.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Tally {
    count: u64,
    bytes: u64,
    hits: u64,
    misses: u64,
}

impl Tally {
    fn of(t: &Trial<'_>) -> Self {
        let stats = Prefetcher::new(t.memory).stats();
        Self { count: stats.count, bytes: stats.bytes, hits: stats.hits, misses: stats.misses }
    }

    fn since(self, t: &Trial<'_>) -> Self {
        let now = Self::of(t);
        Self {
            count: now.count - self.count,
            bytes: now.bytes - self.bytes,
            hits: now.hits - self.hits,
            misses: now.misses - self.misses,
        }
    }

    /// That many prefetches of `len` bytes each, none of them used yet.
    fn started(count: u64, len: usize) -> Self {
        Self { count, bytes: count * len as u64, ..Self::default() }
    }
}

fn migrates(t: &Trial<'_>) -> bool {
    t.memory.heaps().iter().any(|heap| heap.name == t.sample.heap && heap.migrates)
}

fn is_supported(t: &Trial<'_>, to: Destination) -> bool {
    let host_can_wait = t.has_slices() && t.sample.sharing != Sharing::Exclusive;
    (t.is_mirrored() || migrates(t)) && (to == Device || host_can_wait)
}

/// Prefetches something stale, expects the answer that suits the memory, and counts it if taken.
#[track_caller]
fn start(
    t: &Trial<'_>,
    prefetcher: &Prefetcher<'_>,
    subject: &dyn Prefetchable,
    to: Destination,
) -> Outcome<u64> {
    let mut hint = prefetcher.prefetch(subject, to);
    // A device that cannot order its queues would have had to wait.
    if hint == Hint::Declined(Error::Busy(Busy::InFlight)) {
        t.memory.finish().wait()?;
        hint = prefetcher.prefetch(subject, to);
    }
    equal(hint, if is_supported(t, to) { Hint::Taken } else { Hint::Unsupported })?;
    Ok(u64::from(hint == Hint::Taken))
}

fn on_each_queue(t: &Trial<'_>, body: impl Fn(&Prefetcher<'_>) -> Outcome) -> Outcome {
    case("side queues", || body(&Prefetcher::new(t.memory)))?;
    case("the kernels' queue", || body(&Prefetcher::on(&t.queue)))?;
    case("another queue", || body(&Prefetcher::on(&t.memory.queue()?)))
}

/// What is unsupported says so, and counts nothing.
pub fn support(t: &Trial<'_>) -> Outcome {
    let fresh = (t.open)(CONFIG)?;
    let prefetcher = Prefetcher::new(fresh.memory());
    let buffer = fresh.memory().alloc_with::<u8>(LEN, t.options)?;
    for to in [Device, Host] {
        equal(prefetcher.supports(&buffer, to), is_supported(t, to))?;
        if !is_supported(t, to) {
            equal(prefetcher.prefetch(&buffer, to), Hint::Unsupported)?;
            equal(prefetcher.prefetch_all(&[&buffer, &buffer, &buffer], to), 0)?;
        }
    }
    let stranger = t.alloc(LEN)?;
    ensure!(!prefetcher.supports(&stranger, Device));
    equal(prefetcher.prefetch(&stranger, Device), Hint::Declined(Error::OtherMemory))?;
    prefetcher.finish().try_now()?;
    equal(prefetcher.stats(), Default::default())?;
    equal(prefetcher.stats().hit_rate(), 0.0)
}

/// The prefetch makes the transfer, and the access that follows makes none.
pub fn each_way(t: &Trial<'_>) -> Outcome {
    on_each_queue(t, |prefetcher| {
        let (mut buffer, mut model) = t.prepared(Start::Host, 1)?;
        let before = Tally::of(t);
        let up = start(t, prefetcher, &buffer, Device)?;
        moved(&buffer, LEN, 0)?;
        equal(before.since(t), Tally::started(up, LEN))?;
        if t.is_mirrored() {
            equal(prefetcher.prefetch(&buffer, Device), Hint::Unneeded)?;
        }
        t.step(&mut buffer, &mut model, .., &t.queue)?;
        equal(before.since(t), Tally { hits: up, ..Tally::started(up, LEN) })?;

        let down = start(t, prefetcher, &buffer, Host)?;
        moved(&buffer, LEN, LEN)?;
        holds(&buffer, &model)?;
        moved(&buffer, LEN, LEN)?;
        let (hits, misses) = (up + down, up - down);
        equal(before.since(t), Tally { hits, misses, ..Tally::started(hits, LEN) })
    })
}

/// Nothing waits between a kernel, a prefetch and the next write by either side.
pub fn follows_and_is_followed(t: &Trial<'_>) -> Outcome {
    on_each_queue(t, |prefetcher| {
        Start::ALL.into_iter().try_for_each(|state| {
            let (mut buffer, mut model) = t.prepared(state, 1)?;
            for (round, to) in [Device, Host, Host, Device].into_iter().enumerate() {
                let hint = prefetcher.prefetch(&buffer, to);
                if let Hint::Declined(error) = hint {
                    equal(error, Error::Busy(Busy::InFlight))?;
                }
                if round % 2 == 0 {
                    t.write(&mut buffer, &mut model, 700..LEN - 700, round as u64)?;
                }
                t.step(&mut buffer, &mut model, round * 500..round * 500 + 1500, &t.queue)?;
            }
            case(state, || holds(&buffer, &model))
        })
    })
}

pub fn views(t: &Trial<'_>) -> Outcome {
    let prefetcher = Prefetcher::new(t.memory);
    let (mut buffer, mut model) = t.prepared(Start::Host, 1)?;
    let (before, part) = (Tally::of(t), GRANULE..3 * GRANULE);
    let up = start(t, &prefetcher, &buffer.slice(part.clone())?.cast::<u32>()?, Device)?;
    moved(&buffer, part.len(), 0)?;
    t.step(&mut buffer, &mut model, part.clone(), &t.queue)?;
    equal(before.since(t), Tally { hits: up, ..Tally::started(up, part.len()) })?;

    start(t, &prefetcher, &buffer.slice_mut(GRANULE + 1..GRANULE + 9)?, Host)?;
    moved(&buffer, part.len(), GRANULE)?;
    holds(&buffer, &model)?;
    moved(&buffer, part.len(), part.len())
}

pub fn batches(t: &Trial<'_>) -> Outcome {
    let other = (t.open)(CONFIG)?;
    let (stranger, nothing) = (other.memory().alloc::<u8>(LEN)?, t.alloc(0)?);
    on_each_queue(t, |prefetcher| {
        let (first, second) = (t.prepared(Start::Host, 1)?, t.prepared(Start::Host, 2)?);
        t.memory.finish().wait()?;
        let (before, expected) = (Tally::of(t), 2 * u64::from(is_supported(t, Device)));
        let started = prefetcher.prefetch_all(&[&stranger, &first.0, &nothing, &second.0], Device);
        equal(started as u64, expected)?;
        equal(before.since(t), Tally::started(expected, LEN))?;

        polled(prefetcher.finish())?;
        equal(prefetcher.stats().active, 0)?;
        [first, second].iter().try_for_each(|(buffer, model)| {
            ensure!(!buffer.info()?.in_flight);
            holds(&t.stepped_copy(buffer.view(), &t.queue)?, &stepped(model))?;
            moved(buffer, LEN, 0)
        })
    })
}

pub fn hits_and_misses(t: &Trial<'_>) -> Outcome {
    let prefetcher = Prefetcher::new(t.memory);
    let (mut buffer, mut model) = t.prepared(Start::Host, 1)?;
    let (before, costly) = (Tally::of(t), u64::from(is_supported(t, Device)));
    for _ in 0..2 {
        t.step(&mut buffer, &mut model, .., &t.queue)?;
    }
    holds(&buffer, &model)?;
    equal(before.since(t), Tally { misses: 2 * costly, ..Tally::default() })?;

    // The host takes the range back first, so this prefetch is wasted.
    t.write(&mut buffer, &mut model, 0..LEN, 2)?;
    let before = Tally::of(t);
    let wasted = start(t, &prefetcher, &buffer, Device)?;
    t.write(&mut buffer, &mut model, 0..LEN, 3)?;
    t.step(&mut buffer, &mut model, .., &t.queue)?;
    equal(before.since(t), Tally { misses: costly, ..Tally::started(wasted, LEN) })?;

    let before = Tally::of(t);
    prefetcher.record_hit();
    prefetcher.record_miss();
    prefetcher.record_miss();
    equal(before.since(t), Tally { hits: 1, misses: 2, ..Tally::default() })?;
    let stats = prefetcher.stats();
    let rate = if stats.count == 0 { 0.0 } else { stats.hits as f64 / stats.count as f64 };
    equal(stats.hit_rate(), rate)?;
    holds(&buffer, &model)
}

/// Any prefetcher of the memory sees, and waits for, the prefetches on every queue.
pub fn active_until_finished(t: &Trial<'_>) -> Outcome {
    let (prefetcher, observer) = (Prefetcher::on(&t.queue), Prefetcher::new(t.memory));
    let buffers = [t.prepared(Start::Host, 1)?, t.prepared(Start::Host, 2)?];
    t.memory.finish().wait()?;
    let stall = t.stall()?;
    let started = buffers.iter().map(|(buffer, _)| start(t, &prefetcher, buffer, Device));
    let started: u64 = started.sum::<Outcome<_>>()?;
    equal(observer.stats().active, started)?;
    if started > 0 {
        refused!(observer.finish().try_now(), Error::Busy(Busy::InFlight));
    }
    drop(stall);
    observer.finish().wait()?;
    equal(observer.stats().active, 0)?;
    buffers.iter().try_for_each(|(buffer, model)| holds(buffer, model))
}

pub fn advice(t: &Trial<'_>) -> Outcome {
    let prefetcher = Prefetcher::new(t.memory);
    let placed = [Host, Device].map(|to| [Advice::PreferredLocation(to), Advice::AccessedBy(to)]);
    placed.into_iter().flatten().chain([Advice::ReadMostly]).try_for_each(|advice| {
        case(advice, || {
            let (mut buffer, mut model) = t.prepared(Start::Mixed, 1)?;
            let before = Tally::of(t);
            let answer = prefetcher.advise(&buffer, advice);
            ensure!(answer == Hint::Unsupported || (answer == Hint::Taken && migrates(t)));
            equal(before.since(t), Tally::default())?;
            t.step(&mut buffer, &mut model, .., &t.queue)?;
            // The rest keeps its advice until it is freed.
            equal(prefetcher.unadvise(&buffer.slice(..LEN / 2)?, advice), answer)?;
            holds(&buffer, &model)
        })
    })
}

pub fn empty(t: &Trial<'_>) -> Outcome {
    let prefetcher = Prefetcher::new(t.memory);
    let (nothing, (buffer, model)) = (t.alloc(0)?, t.prepared(Start::Mixed, 1)?);
    let (before, transfers) = (Tally::of(t), buffer.info()?.transfers);
    for view in [nothing.view(), buffer.slice(9..9)?, buffer.slice(LEN..)?] {
        let answer = |to| if is_supported(t, to) { Hint::Unneeded } else { Hint::Unsupported };
        for to in [Device, Host] {
            equal(prefetcher.prefetch(&view, to), answer(to))?;
        }
        equal(prefetcher.advise(&view, Advice::ReadMostly), answer(Device))?;
    }
    equal(prefetcher.prefetch_all(&[], Device), 0)?;
    equal((before.since(t), buffer.info()?.transfers), (Tally::default(), transfers))?;
    holds(&buffer, &model)
}

/// The next owner of a block is not disturbed by its last owner's prefetch, nor credited with it.
pub fn freed_while_running(t: &Trial<'_>) -> Outcome {
    let prefetcher = Prefetcher::new(t.memory);
    [(Start::Host, Device), (Start::Device, Host)].into_iter().try_for_each(|(state, to)| {
        start(t, &prefetcher, &t.prepared(state, 1)?.0, to)?;
        let before = Tally::of(t);
        let mut heir: Buffer<u8> = t.memory.alloc_on(&t.queue, LEN, t.options)?;
        let mut model = vec![0; LEN];
        t.step(&mut heir, &mut model, .., &t.queue)?;
        holds(&heir, &model)?;
        equal(before.since(t).hits, 0)
    })
}
