//! The shape of a rectangular copy.

/// Bytes from the start of one row to the next, and from one plane to the next.
///
/// **Cost:** never blocks; every method takes constant time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Pitch {
    /// At least the rectangle's width.
    pub row: u64,
    /// A multiple of `row`, and at least `row` times the number of rows.
    pub plane: u64,
}

impl Pitch {
    /// Rows `row` bytes apart, in planes `plane` bytes apart.
    pub const fn new(row: u64, plane: u64) -> Self {
        Self { row, plane }
    }
}

/// Planes of rows of bytes, laid out with one pitch in the target and another in the source.
///
/// In one that the core gives, no count is zero and both extents fit in their regions. Nothing
/// about it need be aligned.
///
/// **Cost:** never blocks; every method takes constant time.
///
/// ```
/// # use hetmem_core as hetmem;
/// use hetmem::backend::{Pitch, Rect};
///
/// // Two rows of 4 bytes, out of an image whose rows have 10.
/// let crop = Rect::new(4, 2, 1, Pitch::new(4, 8), Pitch::new(10, 20));
/// assert!(crop.row_offsets().eq([(0, 0), (4, 10)]));
/// assert_eq!((crop.extent(crop.to), crop.extent(crop.from)), (8, 14));
/// assert_eq!(crop.extent(Pitch::new(u64::MAX, u64::MAX)), u64::MAX);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Rect {
    /// Bytes in each row.
    pub width: u64,
    /// Rows in each plane.
    pub rows: u64,
    /// How many planes there are.
    pub planes: u64,
    /// The layout of the target.
    pub to: Pitch,
    /// The layout of the source.
    pub from: Pitch,
}

impl Rect {
    /// `planes` planes of `rows` rows of `width` bytes.
    pub const fn new(width: u64, rows: u64, planes: u64, to: Pitch, from: Pitch) -> Self {
        Self { width, rows, planes, to, from }
    }

    /// The same counts, laid out with other pitches.
    #[must_use]
    pub const fn with_pitches(self, to: Pitch, from: Pitch) -> Self {
        Self { to, from, ..self }
    }

    /// Where each row starts in the target and in the source, in that order. An offset that does
    /// not fit in 64 bits wraps.
    pub fn row_offsets(&self) -> impl Iterator<Item = (u64, u64)> + use<> {
        let Self { rows, planes, to, from, .. } = *self;
        (0..planes).flat_map(move |plane| {
            (0..rows).map(move |row| {
                let offset = |pitch: Pitch| {
                    plane.wrapping_mul(pitch.plane).wrapping_add(row.wrapping_mul(pitch.row))
                };
                (offset(to), offset(from))
            })
        })
    }

    /// Bytes from the first of the rectangle to its last, when it is laid out with `pitch`. That is
    /// zero if a count is, and `u64::MAX` if it does not fit.
    pub const fn extent(&self, pitch: Pitch) -> u64 {
        if self.width == 0 || self.rows == 0 || self.planes == 0 {
            return 0;
        }
        (self.planes - 1)
            .saturating_mul(pitch.plane)
            .saturating_add((self.rows - 1).saturating_mul(pitch.row))
            .saturating_add(self.width)
    }
}
