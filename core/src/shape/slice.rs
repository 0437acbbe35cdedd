//! The syntax of slices: what is taken of each axis.

use core::ops::{
    Bound, Range, RangeBounds, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive,
};

use crate::{Error, Result};

/// What a slice takes of one axis. Made from an index, which drops the axis, or from any range,
/// which keeps it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pick(Kind);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Kind {
    Index(usize),
    Range(Bound<usize>, Bound<usize>),
}

impl Pick {
    /// The first index taken of an axis of length `len`, and how many if the axis is kept.
    #[inline]
    pub(super) fn resolve(self, axis: usize, len: usize) -> Result<(usize, Option<usize>)> {
        match self.0 {
            Kind::Index(index) if index < len => Ok((index, None)),
            Kind::Index(index) => Err(Error::OutsideAxis { axis, index, len }),
            Kind::Range(start, end) => match within((start, end), len) {
                Ok(range) => Ok((range.start, Some(range.len()))),
                Err(Range { start, end }) => Err(Error::RangeOutsideAxis { axis, start, end, len }),
            },
        }
    }
}

/// The indices that a range means among `len`. If it is reversed or too long they are the error.
#[inline]
pub fn within(range: impl RangeBounds<usize>, len: usize) -> Result<Range<usize>, Range<usize>> {
    let start = match range.start_bound() {
        Bound::Included(&start) => Some(start),
        Bound::Excluded(&start) => start.checked_add(1),
        Bound::Unbounded => Some(0),
    };
    let end = match range.end_bound() {
        Bound::Included(&end) => end.checked_add(1),
        Bound::Excluded(&end) => Some(end),
        Bound::Unbounded => Some(len),
    };
    match (start, end) {
        (Some(start), Some(end)) if start <= end && end <= len => Ok(start..end),
        _ => Err(start.unwrap_or(usize::MAX)..end.unwrap_or(usize::MAX)),
    }
}

impl From<usize> for Pick {
    fn from(index: usize) -> Self {
        Self(Kind::Index(index))
    }
}

/// A part of a tensor: one [`Pick`] for each axis from the outermost. Missing axes mean all.
///
/// | Written | Takes |
/// |---|---|
/// | `1`, `2..5` | of the first axis only |
/// | `(0..2, .., 3)` | a range, all, and an index |
/// | `[1, 2]` | indices |
/// | `&picks[..]` | picks chosen at run time |
///
/// **Cost:** never blocks; constant time for each axis.
pub trait Slice {
    /// What is taken of each axis.
    fn picks(self) -> impl Iterator<Item = Pick>;
}

macro_rules! one_axis {
    ($($Pick:ty),*) => {$(
        impl Slice for $Pick {
            fn picks(self) -> impl Iterator<Item = Pick> {
                core::iter::once(self.into())
            }
        }
    )*};
}

macro_rules! ranges {
    ($($Range:ty),*) => {$(
        impl From<$Range> for Pick {
            fn from(range: $Range) -> Self {
                Self(Kind::Range(range.start_bound().cloned(), range.end_bound().cloned()))
            }
        }
        one_axis!($Range);
    )*};
}

macro_rules! tuples {
    () => {};
    ($First:ident $first:ident $(, $Axis:ident $axis:ident)*) => {
        impl<$First: Into<Pick> $(, $Axis: Into<Pick>)*> Slice for ($First, $($Axis),*) {
            fn picks(self) -> impl Iterator<Item = Pick> {
                let ($first, $($axis),*) = self;
                [$first.into() $(, $axis.into())*].into_iter()
            }
        }
        tuples!($($Axis $axis),*);
    };
}

one_axis!(usize, Pick);
ranges!(Range<usize>, RangeFrom<usize>, RangeTo<usize>, RangeFull);
ranges!(RangeInclusive<usize>, RangeToInclusive<usize>);
tuples!(A a, B b, C c, D d, E e, F f, G g, H h);

impl<P: Into<Pick>, const N: usize> Slice for [P; N] {
    fn picks(self) -> impl Iterator<Item = Pick> {
        self.into_iter().map(P::into)
    }
}

impl<P: Into<Pick> + Clone> Slice for &[P] {
    fn picks(self) -> impl Iterator<Item = Pick> {
        self.iter().cloned().map(P::into)
    }
}
