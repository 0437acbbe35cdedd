//! A bounded, sorted table of the ranges of a buffer and what each holds.

use core::ops::Range;

use super::Holding;
use crate::Align;
use crate::bytes::Bytes;
use crate::list::List;

/// A range that starts where the previous one ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Run {
    end: usize,
    holding: Holding,
    /// Its end is a split between independent views, and is never merged away.
    pinned: bool,
}

impl Run {
    #[inline]
    fn new(end: usize, holding: Holding, pinned: bool) -> Self {
        Self { end, holding, pinned }
    }

    /// Whether a following range that holds `next` would be part of this one.
    fn continues_as(self, next: Holding) -> bool {
        !self.pinned && self.holding == next
    }
}

/// The runs that replace some others when a range is set.
struct Edit {
    old: Range<usize>,
    new: [Option<Run>; 3],
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Runs<L> {
    list: L,
    pins: u32,
}

impl<L: List<Run>> Runs<L> {
    pub const EMPTY: Self = Self { list: L::EMPTY, pins: 0 };

    #[inline]
    pub fn reset(&mut self, len: usize, holding: Holding) {
        self.pins = 0;
        self.list.truncate(0);
        self.list.push(Run::new(len, holding, false));
    }

    /// The runs that `bytes` is made of, cut to it.
    #[inline]
    pub fn within(&self, bytes: Bytes) -> impl Iterator<Item = (Bytes, Holding)> {
        let mut start = bytes.start;
        self.list.iter().skip(self.index_of(start)).map_while(move |run| {
            let part = Bytes::new(start, run.end.min(bytes.end));
            start = part.end;
            (!part.is_empty()).then_some((part, run.holding))
        })
    }

    /// What `bytes` holds, if one run covers it.
    #[inline]
    pub fn covering(&self, bytes: Bytes) -> Option<Holding> {
        let run = self.list.get(self.index_of(bytes.start))?;
        (bytes.end <= run.end).then_some(run.holding)
    }

    /// The least widening of `bytes` that can be set to `holding` in the slots that are left.
    ///
    /// Widening stops at the ends of runs, so it never crosses a split. Widening both ends
    /// needs no slot.
    pub fn widen_to_fit(&self, bytes: Bytes, holding: Holding) -> Bytes {
        if self.list.spare() >= 2 {
            return bytes;
        }
        let widest = Bytes::new(
            self.start_of(self.index_of(bytes.start)),
            self.list[self.index_of(bytes.end - 1)].end,
        );
        let left = Bytes::new(widest.start, bytes.end);
        let right = Bytes::new(bytes.start, widest.end);
        let (near, far) = if left.len() <= right.len() { (left, right) } else { (right, left) };
        let fits = |candidate: &Bytes| {
            let edit = self.edit(*candidate, holding);
            edit.new.iter().flatten().count() <= edit.old.len() + self.list.spare()
        };
        [bytes, near, far].into_iter().find(fits).unwrap_or(widest)
    }

    /// Sets a range that fits, and has no split inside it.
    pub fn set(&mut self, bytes: Bytes, holding: Holding) {
        let Edit { mut old, new } = self.edit(bytes, holding);
        for run in new.into_iter().flatten() {
            if old.is_empty() {
                self.list.insert(old.start, run);
                old.end += 1;
            } else {
                self.list[old.start] = run;
            }
            old.start += 1;
        }
        if !old.is_empty() {
            self.list.remove(old);
        }
    }

    /// Changes what every run holds, which never needs a slot.
    pub fn map(&mut self, change: impl Fn(Holding) -> Holding) {
        let mut kept: usize = 0;
        for index in 0..self.list.len() {
            let run = Run { holding: change(self.list[index].holding), ..self.list[index] };
            let merges = self.before(kept).is_some_and(|earlier| earlier.continues_as(run.holding));
            kept += usize::from(!merges);
            self.list[kept - 1] = run;
        }
        self.list.truncate(kept);
    }

    /// Pins a boundary strictly inside the buffer, unless that needs a slot and there is none.
    pub fn pin(&mut self, at: usize) -> bool {
        let index = self.index_of(at - 1);
        let run = self.list[index];
        let pinned = Run::new(at, run.holding, true);
        if run.end == at {
            self.list[index] = pinned;
        } else if self.list.spare() > 0 {
            self.list.insert(index, pinned);
        } else {
            return false;
        }
        self.pins += u32::from(run != pinned);
        true
    }

    #[inline]
    pub fn unpin_inside(&mut self, scope: Bytes) {
        if self.pins != 0 {
            self.unpin_and_merge(scope);
        }
    }

    fn unpin_and_merge(&mut self, scope: Bytes) {
        let first = self.index_of(scope.start);
        let (mut kept, mut next) = (first, first);
        while let Some(&[run, after]) = self.list.get(next..next + 2)
            && run.end < scope.end
        {
            self.pins -= u32::from(run.pinned);
            if run.holding != after.holding {
                self.list[kept] = Run::new(run.end, run.holding, false);
                kept += 1;
            }
            next += 1;
        }
        if kept < next {
            self.list.remove(kept..next);
        }
    }

    pub fn validate(&self, len: usize, granule: Align) -> Result<(), &'static str> {
        if self.list.last().map(|run| run.end) != Some(len) {
            return Err("a buffer's ranges end where it does");
        }
        for (run, next) in self.list.iter().zip(&self.list[1..]) {
            if run.end == 0 || run.end >= next.end || !granule.divides(run.end as u64) {
                return Err("a buffer's ranges are whole granules, in order");
            }
            if run.continues_as(next.holding) {
                return Err("neighbouring ranges in one state are merged");
            }
        }
        match self.list.iter().filter(|run| run.pinned).count() == self.pins as usize {
            true => Ok(()),
            false => Err("a buffer's splits are counted"),
        }
    }

    fn index_of(&self, byte: usize) -> usize {
        self.list.partition_point(|run| run.end <= byte)
    }

    fn start_of(&self, index: usize) -> usize {
        self.before(index).map_or(0, |run| run.end)
    }

    fn before(&self, index: usize) -> Option<Run> {
        self.list.get(index.checked_sub(1)?).copied()
    }

    fn edit(&self, bytes: Bytes, holding: Holding) -> Edit {
        let (first, last) = (self.index_of(bytes.start), self.index_of(bytes.end - 1));
        let (head, tail) = (self.list[first], self.list[last]);
        let mut edit = Edit { old: first..last + 1, new: [None; 3] };

        if self.start_of(first) < bytes.start {
            edit.new[0] =
                (head.holding != holding).then(|| Run::new(bytes.start, head.holding, false));
        } else if self.before(first).is_some_and(|run| run.continues_as(holding)) {
            edit.old.start -= 1;
        }

        if bytes.end < tail.end {
            edit.new[1] = (tail.holding != holding).then(|| Run::new(bytes.end, holding, false));
            edit.new[2] = Some(tail);
        } else {
            let mut set = Run::new(bytes.end, holding, tail.pinned);
            if let Some(&next) = self.list.get(last + 1)
                && set.continues_as(next.holding)
            {
                set = next;
                edit.old.end += 1;
            }
            edit.new[1] = Some(set);
        }
        edit
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_checker_names_each_corruption() {
        let check = |corrupt: fn(&mut Runs<heapless::Vec<Run, 4>>)| {
            let mut runs = Runs::EMPTY;
            runs.reset(30, Holding::Zero);
            runs.set(Bytes::new(8, 16), Holding::Both);
            assert!(runs.pin(24));
            corrupt(&mut runs);
            runs.validate(30, Align::at_least(4))
        };
        assert_eq!(check(|_| {}), Ok(()));
        let ends = Err("a buffer's ranges end where it does");
        assert_eq!(check(|runs| runs.list[3].end = 32), ends);
        assert_eq!(check(|runs| runs.list.clear()), ends);
        let ordered = Err("a buffer's ranges are whole granules, in order");
        assert_eq!(check(|runs| runs.list[0].end = 0), ordered);
        assert_eq!(check(|runs| runs.list[0].end = 16), ordered);
        assert_eq!(check(|runs| runs.list[0].end = 9), ordered);
        let merged = Err("neighbouring ranges in one state are merged");
        assert_eq!(check(|runs| runs.list[1].holding = Holding::Zero), merged);
        assert_eq!(check(|runs| runs.pins = 0), Err("a buffer's splits are counted"));
    }
}
