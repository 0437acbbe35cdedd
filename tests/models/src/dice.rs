//! Choices read from bytes.

use std::ops::{Range, RangeInclusive};

use arbitrary::Unstructured;
use arbitrary::unstructured::Int;

/// Makes each choice from the next few bytes, and the lowest choice once they are spent.
#[derive(Debug)]
pub struct Dice<'a>(Unstructured<'a>);

impl<'a> Dice<'a> {
    /// Dice that read `bytes`.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(Unstructured::new(bytes))
    }

    /// Whether every byte has been read.
    pub fn is_spent(&self) -> bool {
        self.0.is_empty()
    }

    /// A number in `range`, which is not empty.
    pub fn within<T: Int>(&mut self, range: RangeInclusive<T>) -> T {
        let lowest = *range.start();
        self.0.int_in_range(range).unwrap_or(lowest)
    }

    /// An index below `len`, which is not zero.
    pub fn below(&mut self, len: usize) -> usize {
        self.within(0..=len - 1)
    }

    /// True one time in `n`.
    pub fn one_in(&mut self, n: u8) -> bool {
        self.within(1..=n) == n
    }

    /// One of `choices`.
    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// From one to `most` values.
    pub fn several<T>(&mut self, most: usize, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.within(1..=most)).map(|_| make(self)).collect()
    }
}

/// The seeds that a test tries: `usual` of them, unless `HETMEM_SEEDS` says otherwise.
pub fn seeds(usual: u64) -> Range<u64> {
    let Ok(text) = std::env::var("HETMEM_SEEDS") else {
        return 0..usual;
    };
    let number = |text: &str| text.parse().expect("HETMEM_SEEDS is a count or a range");
    match text.split_once("..") {
        Some((start, end)) => number(start)..number(end),
        None => 0..number(&text),
    }
}

/// The `len` random bytes that `seed` stands for.
pub fn bytes_of(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}
