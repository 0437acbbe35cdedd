//! Gets a rectangle past a driver that may refuse it, in as few copies as it will take.

use hetmem_core::backend::{Fault, Pitch, Place, Rect};

/// Submits `rect` through `whole`, which says whether the driver took what it was given, and
/// through `row`, a plain copy. Each is given only parts of `rect`, and `whole` never a single row.
pub(crate) fn submit(
    (to, from): (Place, Place),
    rect: &Rect,
    whole: &impl Fn(Place, Place, &Rect) -> Result<bool, Fault>,
    row: &impl Fn(Place, Place, u64) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let rect = plainest(*rect);
    if rect.rows == 1 {
        return row(to, from, rect.width);
    }
    if whole(to, from, &rect)? {
        return Ok(());
    }
    let (count, target_step, source_step) = match rect.planes {
        1 => (rect.rows, rect.to.row, rect.from.row),
        planes => (planes, rect.to.plane, rect.from.plane),
    };
    let first = |count| match rect.planes {
        1 => plainest(Rect::new(rect.width, count, 1, rect.to, rect.from)),
        _ => plainest(Rect::new(rect.width, rect.rows, count, rect.to, rect.from)),
    };
    // A driver may want room for a whole pitch after the last plane or row. The others have that.
    let taken = if count > 2 && whole(to, from, &first(count - 1))? { count - 1 } else { 0 };
    (taken..count).try_for_each(|index| {
        submit((to.at(index * target_step), from.at(index * source_step)), &first(1), whole, row)
    })
}

/// The same bytes in the fewest dimensions, with no pitch larger than it need be.
fn plainest(mut rect: Rect) -> Rect {
    while rect.rows * rect.planes > 1
        && (rect.rows == 1 || rect.width == rect.to.row.max(rect.from.row))
    {
        (rect.width, rect.rows, rect.planes) = (rect.width * rect.rows, rect.planes, 1);
        (rect.to.row, rect.from.row) = (rect.to.plane, rect.from.plane);
    }
    let one_plane = |Pitch { row, .. }| Pitch::new(row, row.saturating_mul(rect.rows));
    match rect.planes {
        1 => rect.with_pitches(one_plane(rect.to), one_plane(rect.from)),
        _ => rect,
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    /// Checks that each byte is copied once, and returns how many copies the driver took.
    fn copies(rect: &Rect, takes: impl Fn(u64, &Rect) -> bool) -> usize {
        let bytes = |to: u64, from: u64, rect: &Rect| -> Vec<_> {
            let row = |(target, source)| {
                (0..rect.width).map(move |at| (to + target + at, from + source + at))
            };
            rect.row_offsets().flat_map(row).collect()
        };
        let taken = RefCell::new(Vec::new());
        let take = |to: Place, from: Place, part: &Rect| {
            taken.borrow_mut().push(bytes(to.offset, from.offset, part));
        };
        let whole = |to, from: Place, part: &Rect| {
            assert!(part.rows > 1);
            Ok(takes(from.offset, part).then(|| take(to, from, part)).is_some())
        };
        let row = |to, from, width| {
            take(to, from, &Rect::new(width, 1, 1, rect.to, rect.from));
            Ok(())
        };
        submit((Place::new(0, 0), Place::new(0, 1)), rect, &whole, &row).unwrap();
        assert_eq!(taken.borrow().concat(), bytes(0, 0, rect), "{rect:?}");
        taken.into_inner().len()
    }

    #[test]
    fn a_rectangle_is_split_no_further_than_the_driver_needs() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let [width, rows, planes] = [(); 3].map(|()| rng.u64(1..6));
            let [to, from] = [(); 2].map(|()| {
                let row = width + rng.u64(..2);
                Pitch::new(row, row * (rows + rng.u64(..2)))
            });
            let rect = Rect::new(width, rows, planes, to, from);
            let has_whole_pitches =
                |start, part: &Rect| start + part.planes * part.from.plane <= rect.extent(from);
            assert_eq!(copies(&rect, |_, _| true), 1);
            assert!(copies(&rect, has_whole_pitches) <= 3, "{rect:?}");
            assert!(copies(&rect, |_, part| part.planes == 1) as u64 <= planes);
            assert!(copies(&rect, |_, _| false) as u64 <= planes * rows);
        }
    }
}
