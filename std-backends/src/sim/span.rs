//! The bytes that a piece of work uses.

use std::ops::Range;

use hetmem_core::backend::{Pitch, Place, Rect};

use super::kernel::Access;

/// One use of a range of a region. It is in bounds unless it is empty.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub region: u64,
    /// The device address of the region.
    pub base: u64,
    pub offset: u64,
    pub len: u64,
    pub access: Access,
    /// Where there is one, only its rows are used, and the range is their extent.
    grid: Option<(Rect, Pitch)>,
}

impl Span {
    pub fn new(place: Place, len: u64, access: Access) -> Self {
        let base = place.address.unwrap_or(0).saturating_sub(place.offset);
        Self { region: place.handle, base, offset: place.offset, len, access, grid: None }
    }

    /// Narrows the extent of `rect`, laid out with `pitch`, to its rows.
    pub fn only_rows(self, rect: &Rect, pitch: Pitch) -> Self {
        Self { grid: Some((*rect, pitch)), ..self }
    }

    pub fn range(&self) -> Range<u64> {
        self.offset..self.offset.saturating_add(self.len)
    }

    pub fn indices(&self) -> Range<usize> {
        self.offset as usize..(self.offset + self.len) as usize
    }

    /// The parts that have no gaps, in ascending order.
    pub fn rows(&self) -> impl Iterator<Item = Self> + use<> {
        let whole = Self { grid: None, ..*self };
        let rows = self.grid.into_iter().flat_map(move |(rect, pitch)| {
            let starts = rect.with_pitches(pitch, rect.from).row_offsets();
            starts.map(move |(start, _)| Self {
                offset: whole.offset + start,
                len: rect.width,
                ..whole
            })
        });
        rows.chain(self.grid.is_none().then_some(*self))
    }

    /// The first bytes that both use, unless both only read.
    pub fn conflict(&self, other: &Self) -> Option<Range<u64>> {
        let writes = self.access == Access::Write || other.access == Access::Write;
        if self.region != other.region || !writes {
            return None;
        }
        self.common(other)?;
        let (mut ours, mut theirs) = (self.rows(), other.rows());
        let (mut our, mut their) = (ours.next()?, theirs.next()?);
        loop {
            match our.common(&their) {
                None if our.offset < their.offset => our = ours.next()?,
                None => their = theirs.next()?,
                common => return common,
            }
        }
    }

    fn common(&self, other: &Self) -> Option<Range<u64>> {
        let common = self.offset.max(other.offset)..self.range().end.min(other.range().end);
        (!common.is_empty()).then_some(common)
    }
}
