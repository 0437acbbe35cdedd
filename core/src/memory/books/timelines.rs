//! How far each queue is known to have got.

use crate::backend::{Lacks, Mark, QueueId};
use crate::list::List;
use crate::memory::storage::Build;

#[derive(Clone, Copy, Debug)]
pub struct Timeline {
    /// Tells apart the queues that have had this index. Zero for the built-in ones.
    pub serial: u32,
    /// The latest value recorded.
    pub recorded: u64,
    /// The latest value known to be complete.
    pub completed: u64,
    /// The value after the latest prefetch.
    pub prefetched: u64,
    /// Ranges that are open on this queue.
    pub open: u32,
    /// Calls that are recording on it without owning it.
    pub visitors: u32,
    /// Whether the user still has the queue.
    pub owned: bool,
}

impl Timeline {
    const NEW: Self = Self {
        serial: 0,
        recorded: 0,
        completed: 0,
        prefetched: 0,
        open: 0,
        visitors: 0,
        owned: false,
    };

    pub fn is_running(&self) -> bool {
        self.completed < self.recorded
    }
}

pub struct Timelines<S: Build> {
    built_in: [Timeline; QueueId::BUILT_IN],
    users: S::Queues<Timeline>,
    serial: u32,
}

impl<S: Build> Timelines<S> {
    pub const EMPTY: Self =
        Self { built_in: [Timeline::NEW; QueueId::BUILT_IN], users: List::EMPTY, serial: 0 };

    #[inline]
    pub fn get(&self, queue: QueueId) -> Option<&Timeline> {
        match queue.index().checked_sub(QueueId::BUILT_IN) {
            None => self.built_in.get(queue.index()),
            Some(index) => self.users.get(index),
        }
    }

    #[inline]
    pub fn get_mut(&mut self, queue: QueueId) -> &mut Timeline {
        match queue.index().checked_sub(QueueId::BUILT_IN) {
            None => &mut self.built_in[queue.index()],
            Some(index) => &mut self.users[index],
        }
    }

    #[inline]
    pub fn is_complete(&self, mark: Mark) -> bool {
        self.get(mark.queue).is_some_and(|timeline| mark.value <= timeline.completed)
    }

    pub fn recorded(&mut self, mark: Mark) {
        let timeline = self.get_mut(mark.queue);
        timeline.recorded = timeline.recorded.max(mark.value);
    }

    pub fn completed(&mut self, mark: Mark) {
        let timeline = self.get_mut(mark.queue);
        timeline.completed = timeline.completed.max(mark.value);
    }

    /// Takes the index of a dropped queue that has finished, or else a new one if `may_add`.
    pub fn take(&mut self, may_add: bool) -> Option<QueueId> {
        let finished = |timeline: &Timeline| {
            !timeline.owned
                && timeline.open == 0
                && (!S::has(Lacks::QUEUE_OBJECTS) || timeline.visitors == 0)
                && !timeline.is_running()
        };
        let index = match self.users.iter().position(finished) {
            Some(index) => index,
            None if may_add && self.users.spare() > 0 => self.users.len(),
            None => return None,
        };
        let queue = QueueId(u16::try_from(index + QueueId::BUILT_IN).ok()?);
        self.serial = self.serial.checked_add(1)?;
        if index == self.users.len() {
            self.users.push(Timeline::NEW);
        }
        self.users[index].serial = self.serial;
        self.users[index].owned = true;
        Some(queue)
    }
}
