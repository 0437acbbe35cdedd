//! Copies and fills at any offset, from commands that want multiples of four.
//!
//! Blits take what is aligned, and one kernel takes the rest. Nothing is read, changed and written
//! back, so the bytes beside a range may be in use elsewhere.

use hetmem_core::Align;
use hetmem_core::backend::{Fault, Pitch, Place, Rect};

use super::Limits;
use super::job::{Job, Layout};

pub(crate) const LONGEST_PATTERN: u32 = 16;

const WORD: Align = Align::at_least(4);
/// Up to this length, an unaligned range is one dispatch rather than two and a blit.
const SHORT: u64 = 1024;
/// Up to this many aligned rows are blitted one by one.
const FEW_ROWS: u64 = 4;
/// Aligned rows of this width are blitted however many there are.
const WIDE: u64 = 256 << 10;

type Pattern = [u8; LONGEST_PATTERN as usize];

/// The commands of one command buffer. No two of them write the same byte, and none reads a byte
/// that another writes, so they may run in any order.
pub(crate) trait Encoder {
    /// The most bytes that one command may span in a buffer: a multiple of four, and at least 32.
    /// The kernel counts in 32 bits, and a blit past 4 GiB loses data without an error.
    const SPAN: u64 = 1 << 30;

    /// A blit copy. Both offsets and the length are multiples of four, and the ranges are disjoint.
    fn blit(&mut self, to: Place, from: Place, len: u64) -> Result<(), Fault>;

    /// A blit fill. The offset and the length are multiples of four.
    fn set(&mut self, to: Place, len: u64, byte: u8) -> Result<(), Fault>;

    /// The transfer kernel, with its buffers bound at multiples of [`Limits::ALIGN`].
    fn dispatch(&mut self, to: Place, from: Place, job: &Job) -> Result<(), Fault>;
}

pub(crate) fn copy(out: &mut impl Encoder, to: Place, from: Place, len: u64) -> Result<(), Fault> {
    pieces(to, len, WORD.divides(to.offset | from.offset | len)).try_for_each(|(at, len)| {
        let (to, from) = (to.at(at), from.at(at));
        match WORD.divides(to.offset | from.offset | len) {
            true => by_blits(out, to, from, len),
            false => by_kernel(out, to, from, line(len), None),
        }
    })
}

/// The pattern's length is a power of two, up to [`LONGEST_PATTERN`], that divides the offset.
pub(crate) fn fill<E: Encoder>(
    out: &mut E,
    to: Place,
    len: u64,
    pattern: &[u8],
) -> Result<(), Fault> {
    if !pattern.len().is_power_of_two() || pattern.len() > size_of::<Pattern>() {
        return Err(Fault::unsupported("a fill with this pattern"));
    }
    let pattern: Pattern = std::array::from_fn(|index| pattern[index % pattern.len()]);
    let is_one_byte = pattern == [pattern[0]; _];
    // Only a pattern of one or two bytes can have ends, so each piece starts where it does.
    pieces(to, len, WORD.divides(to.offset | len)).try_for_each(|(at, len)| {
        let to = to.at(at);
        match is_one_byte && WORD.divides(to.offset | len) {
            true => spans::<E>(len).try_for_each(|(at, len)| out.set(to.at(at), len, pattern[0])),
            false => by_kernel(out, to, to, line(len), Some(pattern)),
        }
    })
}

pub(crate) fn copy_rect(
    out: &mut impl Encoder,
    to: Place,
    from: Place,
    rect: &Rect,
) -> Result<(), Fault> {
    let rows = rect.rows * rect.planes;
    if rows == 1 {
        return copy(out, to, from, rect.width);
    }
    let places = || rect.row_offsets().map(|(target, source)| (to.at(target), from.at(source)));
    if (rows <= FEW_ROWS || rect.width >= WIDE)
        && places().all(|(to, from)| WORD.divides(to.offset | from.offset | rect.width))
    {
        return places().try_for_each(|(to, from)| by_blits(out, to, from, rect.width));
    }
    by_kernel(out, to, from, *rect, None)
}

/// Cuts a range where the target's whole words start and end. The ends come first, so that the
/// command buffer changes its kind of encoder at most once.
fn pieces(to: Place, len: u64, is_aligned: bool) -> impl Iterator<Item = (u64, u64)> {
    let (head, body) = if is_aligned || len <= SHORT {
        (0, len)
    } else {
        let head = to.offset.wrapping_neg() % WORD.bytes();
        (head, WORD.floor(len - head))
    };
    [(0, head), (head + body, len - head - body), (head, body)]
        .into_iter()
        .filter(|&(_, len)| len > 0)
}

/// Cuts a length into as few commands as can hold it.
fn spans<E: Encoder>(len: u64) -> impl Iterator<Item = (u64, u64)> {
    (0..len).step_by(E::SPAN as usize).map(move |at| (at, E::SPAN.min(len - at)))
}

fn by_blits<E: Encoder>(out: &mut E, to: Place, from: Place, len: u64) -> Result<(), Fault> {
    spans::<E>(len).try_for_each(|(at, len)| out.blit(to.at(at), from.at(at), len))
}

fn line(width: u64) -> Rect {
    let pitch = Pitch::new(width, width);
    Rect::new(width, 1, 1, pitch, pitch)
}

/// Dispatches a rectangle, in halves for as long as it spans too much.
fn by_kernel<E: Encoder>(
    out: &mut E,
    to: Place,
    from: Place,
    rect: Rect,
    pattern: Option<Pattern>,
) -> Result<(), Fault> {
    if rect.extent(rect.to).max(rect.extent(rect.from)) > E::SPAN {
        let (first, second, [target, source]) = halves(rect);
        by_kernel(out, to, from, first, pattern)?;
        return by_kernel(out, to.at(target), from.at(source), second, pattern);
    }
    let bind = |place: Place, pitch: Pitch| {
        let start = place.offset % Limits::ALIGN.bytes();
        // A pitch that is never stepped may be beyond 32 bits. The others are within the span.
        let step = |count, bytes| if count > 1 { bytes as u32 } else { 0 };
        let (row, plane) = (step(rect.rows, pitch.row), step(rect.planes, pitch.plane));
        let bound = Place::new(place.heap, place.handle).at(place.offset - start);
        (bound, Layout { start: start as u32, row, plane })
    };
    let ((target, to), (source, from)) = (bind(to, rect.to), bind(from, rect.from));
    let job = Job {
        threads: (rect.width.div_ceil(WORD.bytes()) * rect.rows * rect.planes) as u32,
        width: rect.width as u32,
        rows: rect.rows as u32,
        fills: pattern.is_some().into(),
        to,
        from,
        pattern: pattern.unwrap_or_default(),
    };
    out.dispatch(target, source, &job)
}

/// Cuts the outermost axis, and says where the second half starts in the target and the source.
fn halves(rect: Rect) -> (Rect, Rect, [u64; 2]) {
    let (mut first, mut second) = (rect, rect);
    let starts = if rect.planes > 1 {
        first.planes /= 2;
        second.planes -= first.planes;
        [rect.to, rect.from].map(|pitch| first.planes * pitch.plane)
    } else if rect.rows > 1 {
        first.rows /= 2;
        second.rows -= first.rows;
        [rect.to, rect.from].map(|pitch| first.rows * pitch.row)
    } else {
        // The second half has to start where the pattern does.
        first.width = (rect.width / 2).next_multiple_of(LONGEST_PATTERN.into());
        second.width -= first.width;
        [first.width; 2]
    };
    (first, second, starts)
}

#[cfg(test)]
mod tests;
