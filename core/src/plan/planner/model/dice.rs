//! Choices that a fuzzer or a seed makes.

use core::ops::RangeInclusive;

/// Makes every choice from a function that gives a number up to its argument.
pub struct Dice<'a>(pub &'a mut dyn FnMut(u64) -> u64);

impl Dice<'_> {
    /// A number in `range`, which is neither empty nor negative.
    pub fn within<T: TryFrom<u64> + TryInto<u64>>(&mut self, range: RangeInclusive<T>) -> T {
        let (low, high) = range.into_inner();
        let ends = low.try_into().ok().zip(high.try_into().ok());
        let chosen = ends.and_then(|(low, high)| T::try_from(low + (self.0)(high - low)).ok());
        chosen.expect("the range is of natural numbers")
    }

    pub fn below(&mut self, len: usize) -> usize {
        self.within(0..=len - 1)
    }

    pub fn one_in(&mut self, n: u8) -> bool {
        self.within(1..=n) == n
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}
