//! Seeded random programs, run on the chip and on a `Vec`.

use std::ops::Range;

use fastrand::Rng;
use hetmem_core::{Buffer, Handle, Options, Pod, Result, bytemuck};
use hetmem_embedded::Supply;

use crate::{noise, psram, sram, started};

/// A buffer, and what it should hold.
pub struct Pair<H: Handle> {
    buffer: Buffer<u8, H>,
    expected: Vec<u8>,
    has_slices: bool,
}

impl<H: Handle> Pair<H> {
    pub fn new(buffer: Buffer<u8, H>, has_slices: bool) -> Self {
        Self { expected: vec![0; buffer.len()], buffer, has_slices }
    }

    /// Does one thing at random to both, perhaps with `other` as its source.
    pub fn step(&mut self, other: &Self, rng: &mut Rng) -> Result<()> {
        let len = self.expected.len();
        let range = range_in(len, rng);
        match rng.u8(..if self.has_slices { 11 } else { 7 }) {
            0 => {
                let bytes = noise(rng.u64(..), range.len());
                self.buffer.copy_from_slice(range.start, &bytes).wait()?;
                self.expected[range].copy_from_slice(&bytes);
            }
            1 => self.check(range)?,
            2 => self.fill::<1>(rng)?,
            3 => self.fill::<3>(rng)?,
            4 => self.fill::<16>(rng)?,
            5 => {
                let to = rng.usize(..=len - range.len());
                self.buffer.copy_within(range.clone(), to).wait()?;
                self.expected.copy_within(range, to);
            }
            6 => {
                let from = range_in(len.min(other.expected.len()), rng);
                let to = rng.usize(..=len - from.len());
                self.buffer.copy_from(to, &other.buffer.slice(from.clone())?).wait()?;
                self.expected[to..][..from.len()].copy_from_slice(&other.expected[from]);
            }
            7 => assert!(*self.buffer.read(range.clone())? == self.expected[range]),
            8 => {
                self.buffer.write(range.clone())?.reverse();
                self.expected[range].reverse();
            }
            9 => self.buffer.synchronize().wait()?,
            _ => self.buffer.release_host_half().wait()?,
        }
        Ok(())
    }

    fn fill<const N: usize>(&mut self, rng: &mut Rng) -> Result<()>
    where
        [u8; N]: Pod,
    {
        let (value, whole) = ([(); N].map(|()| rng.u8(..)), self.expected.len() / N * N);
        let range = range_in(whole / N, rng);
        self.buffer.slice_mut(..whole)?.cast_mut()?.fill(range.clone(), value).wait()?;
        bytemuck::cast_slice_mut(&mut self.expected[..whole])[range].fill(value);
        Ok(())
    }

    fn check(&self, range: Range<usize>) -> Result<()> {
        let mut got = vec![0xEE; range.len()];
        self.buffer.copy_to_slice(range.start, &mut got).wait()?;
        assert!(got == self.expected[range.clone()], "bytes {range:?} differ");
        Ok(())
    }

    pub fn check_on_chip(&mut self) -> Result<()> {
        self.buffer.release_host_half().wait()?;
        self.check(0..self.expected.len())
    }
}

/// Short and long ranges are both common.
fn range_in(len: usize, rng: &mut Rng) -> Range<usize> {
    let longest = len >> rng.u32(..8);
    let count = rng.usize(..=longest);
    let start = rng.usize(..=len - count);
    start..start + count
}

#[test]
fn random_programs_agree_with_a_vec_on_every_chip() -> Result<()> {
    let setups = [
        sram(0x00),
        sram(0x80),
        psram(Supply::Volts3, 6, 8000),
        psram(Supply::Volts3, 33, 8000),
        psram(Supply::Volts3, 84, 8000),
        psram(Supply::Volts3, 133, 3000),
        psram(Supply::Volts1_8, 24, 8000),
        psram(Supply::Volts1_8, 144, 8000),
    ];
    for (seed, setup) in (0..).zip(setups) {
        println!("seed {seed}: {setup:?}");
        let (mut rng, (memory, _)) = (Rng::with_seed(seed), started(setup, 16 << 10));
        let fresh = |rng: &mut Rng| {
            let has_slices = rng.bool();
            let (options, most) = if has_slices {
                (Options::plain(), 3000)
            } else {
                (Options::device_only(), 20_000)
            };
            Ok(Pair::new(memory.alloc_with(rng.usize(1..most), options)?, has_slices))
        };
        let mut pairs = (0..3).map(|_| fresh(&mut rng)).collect::<Result<Vec<_>>>()?;
        for _ in 0..3000 {
            rng.shuffle(&mut pairs);
            let (pair, others) = pairs.split_first_mut().unwrap();
            pair.step(&others[0], &mut rng)?;
            if rng.u8(..40) == 0 {
                pair.check_on_chip()?;
                *pair = fresh(&mut rng)?;
            }
            memory.validate()?;
        }
    }
    Ok(())
}
