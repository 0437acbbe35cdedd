//! The shapes of dense, row-major arrays.

use core::fmt;

use crate::{Error, Result};

/// The lengths of up to eight axes, whose product fits in a `usize`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Shape {
    axes: [usize; Self::MAX_RANK],
    rank: u8,
    len: usize,
}

impl Shape {
    /// The most axes that a shape can have.
    pub const MAX_RANK: usize = 8;

    /// A shape with these lengths, outermost first. No axes make a single element.
    pub fn new(lengths: &[usize]) -> Result<Self> {
        let mut axes = [0; Self::MAX_RANK];
        axes.get_mut(..lengths.len())
            .ok_or(Error::Invalid("a shape has at most 8 axes"))?
            .copy_from_slice(lengths);
        // Empty axes are left out of the check, so that every stride fits as well.
        let mut product: usize = 1;
        for (axis, &length) in lengths.iter().enumerate() {
            product = product.checked_mul(length.max(1)).ok_or(Error::ShapeOverflow { axis })?;
        }
        let len = if lengths.contains(&0) { 0 } else { product };
        Ok(Self { axes, rank: lengths.len() as u8, len })
    }

    /// The length of each axis, outermost first.
    pub fn axes(&self) -> &[usize] {
        &self.axes[..usize::from(self.rank)]
    }

    /// The number of elements.
    pub const fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub const fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The row-major position of the element at `index`, which names every axis.
    pub fn position(&self, index: &[usize]) -> Result<usize> {
        if index.len() != self.axes().len() {
            return Err(Error::Invalid("an element's index names every axis once"));
        }
        let mut position = 0;
        for (axis, (&index, &len)) in index.iter().zip(self.axes()).enumerate() {
            if index >= len {
                return Err(Error::OutsideAxis { axis, index, len });
            }
            position = position * len + index;
        }
        Ok(position)
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.axes().fmt(f)
    }
}

/// How many elements to allocate: a length, an array of axis lengths, or a [`Shape`].
pub trait Extent {
    /// The number of elements, or why there are too many.
    fn elements(&self) -> Result<usize>;
}

impl Extent for usize {
    #[inline]
    fn elements(&self) -> Result<usize> {
        Ok(*self)
    }
}

impl<const RANK: usize> Extent for [usize; RANK] {
    fn elements(&self) -> Result<usize> {
        Shape::new(self).map(|shape| shape.len)
    }
}

impl Extent for Shape {
    fn elements(&self) -> Result<usize> {
        Ok(self.len)
    }
}
