//! Lists of records that need no room of their own.

use super::{Record, RecordId};
use crate::memory::storage::Build;

/// A list of records, linked through their `next`.
#[derive(Clone, Copy, Debug)]
pub struct Chain {
    pub first: Option<RecordId>,
    last: Option<RecordId>,
    pub len: u32,
}

impl Chain {
    pub const EMPTY: Self = Self { first: None, last: None, len: 0 };

    #[inline]
    pub fn push_front<S: Build>(&mut self, records: &mut [Record<S>], id: RecordId) {
        records[id.index()].next = self.first.replace(id);
        self.last.get_or_insert(id);
        self.len += 1;
    }

    pub fn push_back<S: Build>(&mut self, records: &mut [Record<S>], id: RecordId) {
        records[id.index()].next = None;
        match self.last.replace(id) {
            Some(last) => records[last.index()].next = Some(id),
            None => self.first = Some(id),
        }
        self.len += 1;
    }

    /// Unlinks the record that follows `before`, or the first.
    #[inline]
    pub fn take_after<S: Build>(
        &mut self,
        records: &mut [Record<S>],
        before: Option<RecordId>,
    ) -> Option<RecordId> {
        let id = before.map_or(self.first, |before| records[before.index()].next)?;
        let next = records[id.index()].next;
        match before {
            Some(before) => records[before.index()].next = next,
            None => self.first = next,
        }
        if next.is_none() {
            self.last = before;
        }
        self.len -= 1;
        Some(id)
    }
}
