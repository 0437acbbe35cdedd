//! Host memory that the caller owns, whether the device uses it in place or bounces it.
#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use hetmem::bytemuck::{cast_slice, cast_slice_mut};
use hetmem::{Buffer, Error, Fence, Flags, Foreign, Memory, Pod, Refused};

use crate::check::CONFIG;
use crate::expect::{Outcome, Stop, case, ensure, equal, holds, moved, refused, same_bytes};
use crate::trial::{GRANULE, LEN, Start, Trial, advance, noise, polled, stepped};

const PAGE: usize = 4096;
/// Whole pages, whole cache lines, neither, and nothing.
const RANGES: [Range<usize>; 5] = [0..LEN, GRANULE..LEN - GRANULE, 4..24, 1..LEN - 2, 8..8];

#[derive(Clone, Copy)]
#[repr(C, align(4096))]
struct Page([u8; PAGE]);

/// [`LEN`] bytes on pages of their own, which count how often they are dropped.
struct Frame {
    pages: Vec<Page>,
    drops: Arc<AtomicUsize>,
}

impl Frame {
    fn new(bytes: &[u8]) -> Self {
        let pages = bytes.as_chunks().0.iter().copied().map(Page).collect();
        Self { pages, drops: Arc::default() }
    }

    fn bytes(&self) -> Vec<u8> {
        self.pages.iter().flat_map(|page| page.0).collect()
    }

    fn byte(&mut self, at: usize) -> NonNull<u8> {
        let pointer = self.pages.as_mut_ptr().cast::<u8>().wrapping_add(at);
        NonNull::new(pointer).unwrap_or(NonNull::dangling())
    }

    fn import<T: Pod>(
        mut self,
        memory: &Memory,
        range: &Range<usize>,
        ready: Option<Fence>,
    ) -> Result<Buffer<T>, Refused<Self>> {
        assert!(range.end <= LEN);
        let foreign = Foreign::host(self.byte(range.start), range.len() as u64);
        // SAFETY: the range is initialised and within the pages, which only their owner reaches.
        unsafe { Buffer::import(memory, foreign, self, ready) }
    }
}

impl Drop for Frame {
    fn drop(&mut self) {
        self.drops.fetch_add(1, SeqCst);
    }
}

impl<V> From<Refused<V>> for Stop {
    #[track_caller]
    fn from(refused: Refused<V>) -> Self {
        Self::here(refused)
    }
}

#[track_caller]
fn refusal<T, V>(result: Result<T, Refused<V>>) -> Outcome<Refused<V>> {
    result.err().ok_or(Stop::here("expected a refusal"))
}

fn each_range(body: impl Fn(&Range<usize>) -> Outcome) -> Outcome {
    RANGES.iter().try_for_each(|range| case(range, || body(range)))
}

/// The latest contents come back, whichever side wrote last, and the neighbours keep theirs.
pub fn round_trip(t: &Trial<'_>) -> Outcome {
    each_range(|range| {
        for device_is_last in [true, false] {
            let mut all = noise(1, LEN);
            let mut frame = Frame::new(&all);
            let (start, neighbour) = (frame.byte(range.start), frame.byte(range.end));
            let used = t.memory.stats().device.used + t.memory.stats().host.used;
            let mut buffer = frame.import::<u8>(t.memory, range, None)?;

            let flags = buffer.info()?.flags;
            equal(flags.contains(Flags::IMPORTED), !flags.contains(Flags::BOUNCED))?;
            holds(&buffer, &all[range.clone()])?;
            t.step(&mut buffer, &mut all[range.clone()], .., &t.queue)?;
            if let Some(byte) = all.get_mut(range.end) {
                *byte = 0xaa;
                // SAFETY: this byte of the frame is not imported, and no reference covers it.
                unsafe { neighbour.write(0xaa) };
            }
            let model = &mut all[range.clone()];
            t.write(&mut buffer, model, 0..range.len() / 2, 2)?;
            if flags.contains(Flags::IMPORTED) {
                equal(buffer.read(..)?.as_ptr(), start.as_ptr().cast_const())?;
                equal(t.memory.stats().device.used + t.memory.stats().host.used, used)?;
                moved(&buffer, 0, 0)?;
            }
            if device_is_last {
                t.step(&mut buffer, model, .., &t.queue)?;
            }
            same_bytes(&buffer.hand_back::<Frame>()?.bytes(), &all)?;
        }
        Ok(())
    })
}

pub fn each_kind_of_owner(t: &Trial<'_>) -> Outcome {
    let mut words = vec![0u32; 300];
    cast_slice_mut(&mut words).copy_from_slice(&noise(1, 1200));
    let (mut model, start) = (noise(1, 1200), words.as_ptr());
    let mut step = |mut buffer: Buffer<u32>| -> Outcome<Buffer<u32>> {
        equal(buffer.len(), 300)?;
        t.step(&mut buffer.cast_mut()?, &mut model, .., &t.queue)?;
        Ok(buffer)
    };
    let words: Vec<u32> = step(Buffer::pin(t.memory, words)?)?.hand_back()?;
    let words: Box<[u32]> = step(Buffer::pin(t.memory, words.into_boxed_slice())?)?.hand_back()?;
    let words: &mut [u32] = step(Buffer::pin(t.memory, Box::leak(words))?)?.hand_back()?;
    // SAFETY: this is the box that was just leaked, and the only reference to it.
    let words = unsafe { Box::from_raw(words) };
    equal(words.as_ptr(), start)?;
    same_bytes(cast_slice(&words), &model)?;

    let nothing = Buffer::pin(t.memory, Vec::<u32>::with_capacity(9))?;
    ensure!(nothing.is_empty());
    equal(nothing.hand_back::<Vec<u32>>()?.capacity(), 9)
}

pub fn copies_and_fills(t: &Trial<'_>) -> Outcome {
    each_range(|range| {
        let (mut all, len) = (noise(1, LEN), range.len());
        let mut buffer = Frame::new(&all).import::<u8>(t.memory, range, None)?;
        let model = &mut all[range.clone()];
        let (mut other, mut other_model) = t.prepared(Start::Device, 2)?;
        other.copy_from_on(0, &buffer.slice(..len / 2)?, &t.queue)?;
        other_model[..len / 2].copy_from_slice(&model[..len / 2]);
        buffer.copy_from_on(0, &other.slice(LEN - len..)?, &t.queue)?;
        model.copy_from_slice(&other_model[LEN - len..]);
        let pairs = len / 2..len / 2 + len / 8 * 2;
        buffer.slice_mut(pairs.clone())?.cast_mut()?.fill_on(.., [7u8, 9], &t.queue)?;
        model[pairs].as_chunks_mut().0.fill([7, 9]);
        holds(&other, &other_model)?;
        same_bytes(&buffer.hand_back::<Frame>()?.bytes(), &all)
    })
}

/// An owner goes once: when the caller drops it, when it is reclaimed, or with the memory.
pub fn owners_are_dropped_once(t: &Trial<'_>) -> Outcome {
    each_range(|range| {
        let doomed = (t.open)(CONFIG)?;
        let frames = [1, 2, 3].map(|seed| Frame::new(&noise(seed, LEN)));
        let drops = frames.each_ref().map(|frame| Arc::clone(&frame.drops));
        let counts = || drops.each_ref().map(|drops| drops.load(SeqCst));
        let [returned, reclaimed, left] = frames;

        let returned = returned.import::<u8>(t.memory, range, None)?.hand_back::<Frame>()?;
        let mut reclaimed = reclaimed.import::<u8>(t.memory, range, None)?;
        t.kernels.step(&mut reclaimed.device_mut(.., &t.queue)?)?;
        t.memory.finish().wait()?;
        t.memory.trim()?;
        equal(counts(), [0, 0, 0])?;
        drop((returned, reclaimed));
        t.memory.reclaim()?;
        equal(counts(), [1, 1, 0])?;

        let mut left = left.import::<u8>(doomed.memory(), range, None)?;
        doomed.step(&mut left.device_mut(.., &doomed.memory().queue()?)?)?;
        drop((left, doomed));
        t.memory.trim()?;
        equal(counts(), [1, 1, 1])
    })
}

pub fn owners_outlive_the_work(t: &Trial<'_>) -> Outcome {
    RANGES.iter().filter(|range| !range.is_empty()).try_for_each(|range| {
        let mut model = noise(1, LEN);
        let frame = Frame::new(&model);
        let drops = Arc::clone(&frame.drops);
        let mut buffer = frame.import::<u8>(t.memory, range, None)?;
        t.kernels.step(&mut buffer.device_mut(.., &t.queue)?)?;
        advance(&mut model);
        let mut result = t.alloc(range.len())?;
        result.ensure_on(hetmem::Side::Device).wait()?;

        let stall = t.stall()?;
        let from = buffer.device(.., &t.queue)?;
        t.kernels.step_into(&mut result.device_overwrite(.., &t.queue)?, &from)?;
        drop(from);
        drop(buffer);
        for _ in 0..50 {
            t.memory.reclaim()?;
        }
        equal(drops.load(SeqCst), 0)?;
        drop(stall);
        holds(&result, &stepped(&model[range.clone()]))?;
        t.memory.finish().wait()?;
        t.memory.reclaim()?;
        equal(drops.load(SeqCst), 1)
    })
}

pub fn handed_back_without_blocking(t: &Trial<'_>) -> Outcome {
    RANGES.iter().filter(|range| !range.is_empty()).try_for_each(|range| {
        let mut all = noise(1, LEN);
        let mut buffer = Frame::new(&all).import::<u8>(t.memory, range, None)?;
        t.step(&mut buffer, &mut all[range.clone()], .., &t.queue)?;
        polled(buffer.prepare_hand_back())?;
        buffer.prepare_hand_back().try_now()?;
        same_bytes(&buffer.hand_back::<Frame>()?.bytes(), &all)
    })?;
    refused!(t.alloc(LEN)?.prepare_hand_back().wait(), Error::Invalid(_));
    Ok(())
}

pub fn refused_imports(t: &Trial<'_>) -> Outcome {
    let (model, other) = (noise(1, LEN), (t.open)(CONFIG)?);
    let mut frame = Frame::new(&model);
    for range in [2..LEN - 2, 0..LEN - 2] {
        let Refused { error, value } = refusal(frame.import::<u32>(t.memory, &range, None))?;
        refused!(Err::<(), _>(error), Error::Misaligned { multiple: 4, .. });
        frame = value;
    }
    let fence = other.memory().queue()?.fence()?;
    let Refused { error, value } = refusal(frame.import::<u8>(t.memory, &(0..LEN), Some(fence)))?;
    equal((error, value.drops.load(SeqCst)), (Error::OtherMemory, 0))?;
    same_bytes(&value.bytes(), &model)?;
    holds(&value.import::<u8>(t.memory, &(0..LEN), None)?, &model)
}

pub fn refused_hand_backs(t: &Trial<'_>) -> Outcome {
    let (ordinary, model) = t.prepared(Start::Device, 1)?;
    let Refused { error, value } = refusal(ordinary.hand_back::<Frame>())?;
    refused!(Err::<(), _>(error), Error::Invalid(_));
    holds(&value, &model)?;

    [0..LEN, 1..LEN - 2].iter().try_for_each(|range| {
        let mut all = noise(2, LEN);
        let mut buffer = Frame::new(&all).import::<u8>(t.memory, range, None)?;
        t.step(&mut buffer, &mut all[range.clone()], .., &t.queue)?;
        let mut buffer = refusal(buffer.hand_back::<Vec<u8>>())?.value;
        let tail = refusal(buffer.split_off(LEN / 2)?.hand_back::<Frame>())?.value;
        let mut buffer = refusal(buffer.hand_back::<Frame>())?.value;
        ensure!(buffer.join(tail).is_ok());
        same_bytes(&buffer.hand_back::<Frame>()?.bytes(), &all)
    })
}
