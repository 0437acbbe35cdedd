//! Transfers between the two sides of mirrored memory.

use std::cell::RefCell;
use std::ops::Range;

use fastrand::Rng;
use hetmem::{Buffer, ByteSize, Memory, Queue, Side};
use hetmem_bench::{Target, is_timed, report};

use crate::heat::{Phase, best_seconds, ready};
use crate::raw::Raw;
use crate::{MIB, Result, backend, ensure, open};

/// Each with its number of rounds.
const SIZES: [(usize, usize); 3] = [(MIB, 3000), (16 * MIB, 150), (256 * MIB, 15)];
const RUNS: usize = 64;
const DIRECTIONS: [(&str, Side); 2] = [("upload", Side::Device), ("download", Side::Host)];
const TRANSFERS: [(&str, Side, Route); 5] = [
    ("up, from a slice", Side::Device, Route::Slice),
    ("up, by ensure_on", Side::Device, Route::Halves(ensure_on)),
    ("up, by a guard", Side::Device, Route::Halves(guard_on)),
    ("down, to a slice", Side::Host, Route::Slice),
    ("down, by a guard", Side::Host, Route::Halves(guard_on)),
];

/// Makes a buffer current on one side, and waits for that.
type Fetch = fn(&Buffer<u8>, Side, &Queue) -> Result<()>;

#[derive(Clone, Copy)]
enum Route {
    Slice,
    Halves(Fetch),
}

pub fn compare_whole() -> Result<()> {
    let memory = open(true)?;
    let mut random = Rng::with_seed(1);
    for (len, rounds) in SIZES.into_iter().take(if is_timed() { SIZES.len() } else { 1 }) {
        println!();
        let raw = Raw::new(backend(&memory)?.context())?;
        let mut contents = vec![0; len];
        for (name, to, route) in TRANSFERS {
            random.fill(&mut contents);
            let [ours, theirs] = match route {
                Route::Slice => through_slices(&memory, &raw, &contents, to, rounds)?,
                Route::Halves(fetch) => {
                    between_halves(&memory, &raw, &contents, (to, fetch), rounds)?
                }
            };
            let [rate, peer] = [ours, theirs].map(|seconds| len as f64 / seconds / 1e9);
            let what = format!("{} {name}: {rate:.1} GB/s over {peer:.1}", ByteSize(len as u64));
            report(&what, rate / peer, Target::AtLeast(0.95));
        }
    }
    Ok(())
}

/// Between a buffer's two halves, beside a blocking call on pinned memory.
fn between_halves(
    memory: &Memory,
    raw: &Raw<'_>,
    contents: &[u8],
    (to, fetch): (Side, Fetch),
    rounds: usize,
) -> Result<[f64; 2]> {
    let (queue, len) = (memory.queue()?, contents.len());
    let mut buffer = memory.alloc::<u8>(len)?;
    let (mut pinned, mut object) = (raw.pinned(len)?, raw.buffer(len)?);
    if to == Side::Device {
        buffer.overwrite(..)?.copy_from_slice(contents);
        pinned.copy_from_slice(contents);
    } else {
        buffer.copy_from_slice(0, contents).wait()?;
        raw.write(&mut object, contents)?;
    }

    let (mut due, before) = (0, moved(memory, to));
    let seconds = best_seconds(
        rounds,
        [
            &mut |phase| match phase {
                Phase::Prepare => {
                    due += len as u64;
                    outdate(&mut buffer, to, &queue)
                }
                Phase::Timed => fetch(&buffer, to, &queue),
            },
            &mut ready(|| match to {
                Side::Device => raw.write(&mut object, &pinned),
                Side::Host => raw.read(&mut pinned, &object),
            }),
        ],
    )?;

    ensure(moved(memory, to) - before == due, "a round did not move the whole buffer")?;
    if to == Side::Device {
        buffer.release_host_half().wait()?;
        pinned.fill(0);
        raw.read(&mut pinned, &object)?;
    }
    ensure(*buffer.read(..)? == *contents && *pinned == *contents, "a transfer lost bytes")?;
    Ok(seconds)
}

/// Between the caller's slice and a buffer that has no host half, beside a blocking call on that
/// same slice.
fn through_slices(
    memory: &Memory,
    raw: &Raw<'_>,
    contents: &[u8],
    to: Side,
    rounds: usize,
) -> Result<[f64; 2]> {
    let len = contents.len();
    let (mut buffer, mut object) = (memory.alloc::<u8>(len)?, raw.buffer(len)?);
    let target = RefCell::new(vec![0; len]);
    let mut ours = |to| match to {
        Side::Device => Ok(buffer.copy_from_slice(0, contents).wait()?),
        Side::Host => Ok(buffer.copy_to_slice(0, &mut target.borrow_mut()).wait()?),
    };
    let mut theirs = |to| match to {
        Side::Device => raw.write(&mut object, contents),
        Side::Host => raw.read(&mut target.borrow_mut(), &object),
    };
    ours(Side::Device).and(theirs(Side::Device))?;

    let seconds = best_seconds(rounds, [&mut ready(|| ours(to)), &mut ready(|| theirs(to))])?;

    for transfer in [&mut ours as &mut dyn FnMut(Side) -> Result<()>, &mut theirs] {
        target.borrow_mut().fill(0);
        transfer(Side::Host)?;
        ensure(*target.borrow() == contents, "a transfer lost bytes")?;
    }
    Ok(seconds)
}

/// A large buffer of which 1% is stale, beside a blocking call that copies all of it.
pub fn compare_scattered() -> Result<()> {
    let (len, rounds) = if is_timed() { (256 * MIB, 40) } else { (16 * MIB, 1) };
    let memory = open(true)?;
    let (queue, raw) = (memory.queue()?, Raw::new(backend(&memory)?.context())?);
    let (mut pinned, mut object) = (raw.pinned::<u8>(len)?, raw.buffer(len)?);
    raw.write(&mut object, &pinned)?;
    let (mut random, mut expected) = (Rng::with_seed(2), vec![0; len]);
    random.fill(&mut expected);
    let mut buffer = memory.alloc::<u8>(len)?;
    buffer.overwrite(..)?.copy_from_slice(&expected);

    println!("\n{} with 1% dirty in {RUNS} runs", ByteSize(len as u64));
    for (direction, to) in DIRECTIONS {
        buffer.synchronize().wait()?;
        let (mut dirty, before) = (0, moved(&memory, to));
        let [ours, whole] = best_seconds(
            rounds,
            [
                &mut |phase| match phase {
                    Phase::Prepare => {
                        for run in scattered_runs(len, &mut random) {
                            let byte = random.u8(..);
                            dirty += run.len();
                            expected[run.clone()].fill(byte);
                            match to {
                                Side::Device => buffer.write(run)?.fill(byte),
                                Side::Host => buffer.fill_on(run, byte, &queue)?,
                            }
                        }
                        Ok(queue.finish().wait()?)
                    }
                    Phase::Timed => guard_on(&buffer, to, &queue),
                },
                &mut ready(|| match to {
                    Side::Device => raw.write(&mut object, &pinned),
                    Side::Host => raw.read(&mut pinned, &object),
                }),
            ],
        )?;

        let excess = (moved(&memory, to) - before) as f64 / dirty as f64;
        if to == Side::Device {
            buffer.release_host_half().wait()?;
        }
        ensure(*buffer.read(..)? == *expected, "a transfer lost bytes")?;
        report(
            &format!("  {direction}: bytes moved over bytes dirty"),
            excess,
            Target::AtMost(1.1),
        );
        let what =
            format!("  {direction}: {:.2} ms, against {:.1} for all", ours * 1e3, whole * 1e3);
        report(&what, whole / ours, Target::AtLeast(30.0));
    }
    Ok(())
}

/// One run in each equal part of a buffer, starting at any byte.
fn scattered_runs(len: usize, random: &mut Rng) -> [Range<usize>; RUNS] {
    let (part, run) = (len / RUNS, len / RUNS / 100);
    std::array::from_fn(|index| {
        let start = index * part + random.usize(..part - run);
        start..start + run
    })
}

/// Makes all of a buffer stale on `side`, by opening it for writing on the other.
fn outdate(buffer: &mut Buffer<u8>, side: Side, queue: &Queue) -> Result<()> {
    match side {
        Side::Device => drop(buffer.write(..)?),
        Side::Host => queue.memory().reached(buffer.device_mut(.., queue)?.finish()?).wait()?,
    }
    Ok(())
}

fn ensure_on(buffer: &Buffer<u8>, side: Side, _: &Queue) -> Result<()> {
    Ok(buffer.ensure_on(side).wait()?)
}

/// On the device this also waits for the fence that closes the guard, after the kernel that would
/// have been there.
fn guard_on(buffer: &Buffer<u8>, side: Side, queue: &Queue) -> Result<()> {
    match side {
        Side::Device => queue.memory().reached(buffer.device(.., queue)?.finish()?).wait()?,
        Side::Host => drop(buffer.read(..)?),
    }
    Ok(())
}

fn moved(memory: &Memory, to: Side) -> u64 {
    let transfers = memory.stats().transfers;
    if to == Side::Device { transfers.bytes_to_device } else { transfers.bytes_to_host }
}
