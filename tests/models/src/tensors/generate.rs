//! Layouts and slices from dice, with the position of every element that they mean.

use std::ops::Range;

use hetmem::{Pick, Shape};

use crate::Dice;

/// A tensor's layout, and two slices that are taken one after the other.
#[derive(Clone, Debug)]
pub struct Plan {
    pub shape: Vec<usize>,
    /// The axis of the rows and their pitch, in elements.
    pub pitch: Option<(usize, usize)>,
    pub outer: Vec<Pick>,
    pub inner: Vec<Pick>,
    /// How many elements the buffer has.
    pub len: usize,
    /// The inner slice.
    pub slice: Grid,
}

/// Where each element of a shape is in its buffer, in row-major order.
#[derive(Clone, Debug)]
pub struct Grid {
    pub axes: Vec<usize>,
    pub positions: Vec<usize>,
}

#[derive(Clone, Debug)]
enum Take {
    All,
    Index(usize),
    Range(Range<usize>),
}

impl Plan {
    pub fn random(dice: &mut Dice<'_>) -> Self {
        let shape = if dice.one_in(5) { image_shape(dice) } else { random_shape(dice) };
        let mut plan = Self::whole(shape, dice);
        for outer in [true, false] {
            let (axes, tenths) = (&plan.slice.axes, dice.within(0..=6));
            let named = if dice.one_in(4) { dice.within(0..=axes.len()) } else { axes.len() };
            let takes = axes[..named].iter().map(|&len| random_take(len, tenths, dice)).collect();
            *(if outer { &mut plan.outer } else { &mut plan.inner }) = plan.slice.narrow(takes);
        }
        plan
    }

    /// A plan whose slice has this shape.
    pub fn around(slice: &[usize], dice: &mut Dice<'_>) -> Self {
        let (mut shape, mut takes) = (Vec::new(), Vec::new());
        let mut elements: usize = slice.iter().map(|&len| len.max(1)).product();
        for &len in slice {
            let padded = elements < MOST_ELEMENTS * 4 && dice.one_in(3);
            let (before, after) = if padded { (dice.below(2), dice.below(3)) } else { (0, 0) };
            elements = elements / len.max(1) * (before + len + after).max(1);
            shape.push(before + len + after);
            takes.push(Take::Range(before..before + len));
        }
        if shape.len() < Shape::MAX_RANK && dice.one_in(2) {
            let (axis, len) = (dice.within(0..=shape.len()), dice.within(1..=4));
            shape.insert(axis, len);
            takes.insert(axis, Take::Index(dice.below(len)));
        }
        let mut plan = Self::whole(shape, dice);
        plan.inner = plan.slice.narrow(takes);
        plan
    }

    fn whole(shape: Vec<usize>, dice: &mut Dice<'_>) -> Self {
        let row = |axis: usize| shape[axis + 1..].iter().map(|&len| len.max(1)).product::<usize>();
        let pitch = (!shape.is_empty() && dice.one_in(3)).then(|| {
            let axis = dice.below(shape.len());
            (axis, row(axis) + dice.below(6))
        });
        let (row, stride) = pitch.map_or((1, 1), |(axis, pitch)| (row(axis), pitch));
        let elements = 0..shape.iter().product();
        let positions = Vec::from_iter(elements.map(|nth: usize| nth / row * stride + nth % row));
        let len = positions.last().map_or(0, |last| last + 1);
        let slice = Grid { axes: shape.clone(), positions };
        Self { shape, pitch, outer: Vec::new(), inner: Vec::new(), len, slice }
    }
}

impl Grid {
    /// The lengths of the longest runs of adjacent elements that it is made of.
    pub fn runs(&self) -> Vec<usize> {
        self.positions.chunk_by(|a, b| a + 1 == *b).map(<[_]>::len).collect()
    }

    /// An element's place in row-major order and its index, if there are elements.
    pub fn choose(&self, dice: &mut Dice<'_>) -> Option<(usize, Vec<usize>)> {
        let nth = dice.within(0..=self.positions.len().checked_sub(1)?);
        let index = (0..self.axes.len()).map(|axis| nth / self.inside(axis) % self.axes[axis]);
        Some((nth, index.collect()))
    }

    /// How many elements share each index of an axis and of those outside it.
    fn inside(&self, axis: usize) -> usize {
        self.axes[axis + 1..].iter().product()
    }

    /// Keeps the elements that are taken, and gives the picks that should do the same to a tensor.
    fn narrow(&mut self, takes: Vec<Take>) -> Vec<Pick> {
        for (axis, take) in takes.iter().enumerate().rev() {
            let kept = match *take {
                Take::All => continue,
                Take::Index(index) => index..index + 1,
                Take::Range(ref range) => range.clone(),
            };
            let (inside, len, mut nth) = (self.inside(axis), self.axes[axis], 0..);
            self.positions.retain(|_| kept.contains(&(nth.next().unwrap() / inside % len)));
            match take {
                Take::Index(_) => _ = self.axes.remove(axis),
                _ => self.axes[axis] = kept.len(),
            }
        }
        let pick = |take| match take {
            Take::All => Pick::from(..),
            Take::Index(index) => index.into(),
            Take::Range(range) => range.into(),
        };
        takes.into_iter().map(pick).collect()
    }
}

const MOST_ELEMENTS: usize = 2000;

/// Mostly short axes, and now and then a long one.
fn random_shape(dice: &mut Dice<'_>) -> Vec<usize> {
    let (mut room, mut shape) = (MOST_ELEMENTS, Vec::new());
    for rank in 0..dice.within(0..=Shape::MAX_RANK) {
        let len = match dice.below(60) {
            0..38 => dice.within(2..=4),
            38..47 => 1,
            47..59 => dice.within(5..=199),
            _ => 0,
        };
        let len = len.min(room);
        room /= len.max(1);
        shape.insert(dice.within(0..=rank), len);
    }
    shape
}

/// Long rows of a few interleaved channels, which have paths of their own.
fn image_shape(dice: &mut Dice<'_>) -> Vec<usize> {
    vec![dice.within(1..=2), dice.within(64..=250), dice.within(2..=4)]
}

/// Narrows an axis so many times in ten.
fn random_take(len: usize, tenths: usize, dice: &mut Dice<'_>) -> Take {
    if len == 0 || dice.below(10) >= tenths {
        return Take::All;
    }
    let taken = match dice.below(30) {
        0..11 => return Take::Index(dice.below(len)),
        11..29 => dice.within(1..=len),
        _ => 0,
    };
    let start = dice.within(0..=len - taken);
    Take::Range(start..start + taken)
}
