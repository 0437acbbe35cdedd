//! A buffer's whole life, from a warm pool and from the driver.

use std::hint::black_box;

use hetmem::opencl::opencl3::memory::Buffer as RawBuffer;
use hetmem::{Buffer, ByteSize, Memory, Queue, Side};
use hetmem_bench::{Target, is_timed, report};

use crate::heat::{best_seconds, ready};
use crate::raw::Raw;
use crate::{KIB, MIB, Result, backend, ensure, open};

/// Each with its number of rounds.
const SIZES: [(usize, usize); 3] = [(4 * KIB, 500), (MIB, 200), (64 * MIB, 12)];
const WORD: u32 = 0x0102_0304;
const TARGET: Target = Target::AtLeast(10.0);

/// What both sides do with a new buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum FirstUse {
    None,
    /// The host writes all of it from a slice.
    Write,
    /// The device fills all of it, and the host waits.
    Fill,
}

impl FirstUse {
    fn of_pooled(self, buffer: &mut Buffer<u32>, words: &[u32], queue: &Queue) -> Result<()> {
        match self {
            Self::None => _ = black_box(buffer),
            Self::Write => buffer.copy_from_slice(0, words).wait()?,
            Self::Fill => {
                buffer.fill_on(.., WORD, queue)?;
                buffer.ensure_on(Side::Device).wait()?;
            }
        }
        Ok(())
    }

    fn of_raw(self, buffer: &mut RawBuffer<u32>, words: &[u32], raw: &Raw<'_>) -> Result<()> {
        match self {
            Self::None => Ok(()),
            Self::Write => raw.write(buffer, words),
            Self::Fill => raw.fill(buffer, words.len(), WORD),
        }
    }
}

pub fn compare() -> Result<()> {
    let memory = open(false)?;
    for (bytes, rounds) in SIZES.into_iter().take(if is_timed() { SIZES.len() } else { 1 }) {
        let size = ByteSize(bytes as u64);
        println!(
            "\n{:<32}{:>12}{:>12}{:>12}",
            format!("{size}, in µs"),
            "hetmem",
            "raw",
            "use alone"
        );
        let time = |name, first_use| -> Result<_> {
            let seconds = lives(&memory, bytes / size_of::<u32>(), first_use, rounds)?;
            let [pooled, raw, kept] = seconds.map(|seconds| seconds * 1e6);
            println!("{name:<32}{pooled:>12.3}{raw:>12.3}{kept:>12.3}");
            Ok((pooled, raw))
        };
        let unused = time("allocate, drop", FirstUse::None)?;
        let written = time("allocate, host writes, drop", FirstUse::Write)?;
        let filled = time("allocate, device fills, drop", FirstUse::Fill)?;
        // A driver allocates at the first use, so without one it has not done the same work.
        println!("{:<56}{:>8.4}", "  speed, neither used", unused.1 / unused.0);
        report("  speed, only the raw one used", written.1.min(filled.1) / unused.0, TARGET);
        report("  speed, both written by the host", written.1 / written.0, TARGET);
        report("  speed, both filled by the device", filled.1 / filled.0, TARGET);
    }
    Ok(())
}

/// The seconds of one life of a pooled buffer, of a raw one, and of the use alone on a raw one.
fn lives(memory: &Memory, len: usize, first_use: FirstUse, rounds: usize) -> Result<[f64; 3]> {
    let (queue, raw) = (memory.queue()?, Raw::new(backend(memory)?.context())?);
    let words: Vec<_> = (0..len as u32).collect();
    let pooled_life = || -> Result<_> {
        let mut buffer = memory.alloc(len)?;
        first_use.of_pooled(&mut buffer, &words, &queue).map(|()| buffer)
    };
    let raw_life = || -> Result<_> {
        let mut buffer = raw.buffer(len)?;
        first_use.of_raw(&mut buffer, &words, &raw).map(|()| buffer)
    };

    // Enough lives in a round for the clock not to matter.
    let repeats = if first_use == FirstUse::None { 100 } else { (64 * KIB / len).clamp(1, 10) };
    let mut kept = raw_life()?;
    let seconds = best_seconds(
        rounds,
        [
            &mut ready(|| (0..repeats).try_for_each(|_| pooled_life().map(drop))),
            &mut ready(|| (0..repeats).try_for_each(|_| raw_life().map(drop))),
            &mut ready(|| (0..repeats).try_for_each(|_| first_use.of_raw(&mut kept, &words, &raw))),
        ],
    )?;

    let expected = match first_use {
        FirstUse::None => vec![0; len],
        FirstUse::Write => words.clone(),
        FirstUse::Fill => vec![WORD; len],
    };
    ensure(pooled_life()?.to_vec()? == expected, "a pooled buffer has the wrong contents")?;
    if first_use != FirstUse::None {
        let mut found = vec![0; len];
        raw.read(&mut found, &raw_life()?)?;
        ensure(found == expected, "a raw buffer has the wrong contents")?;
    }
    Ok(seconds.map(|seconds| seconds / repeats as f64))
}
