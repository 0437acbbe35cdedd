//! Recording: the books note events under the lock, and they go to the sink after it.

use core::fmt;

use super::{Allocate, Manager};
use crate::backend::{Backend, Budget, Fault, Heap, Mark};
use crate::lock::Locked;
use crate::memory::access::Urgency;
use crate::memory::books::{Books, Journaling};
use crate::memory::storage::{Build, Built};
use crate::memory::{Patience, RecordId, Request};
use crate::trace::{Kind, Label, Name, Reason, SharedSink};
use crate::{Cause, Error, Lock, Result, Storage, TableKind};

pub trait Recording {
    /// Sends the events from now on to `sink`, or to nowhere.
    fn set_sink(&self, sink: Option<SharedSink>) -> Result<()>;
    fn label(&self, record: RecordId, text: &dyn fmt::Display);
}

/// The books behind their lock.
pub(super) struct Desk<L, S: Build>(Locked<L, Books<S>>);

impl<L: Lock, S: Build> Desk<L, S> {
    pub const fn new() -> Self {
        Self(Locked::new(Books::EMPTY))
    }

    /// Runs `body` under the lock, and then delivers the events that it noted.
    #[inline(always)]
    pub fn with<R>(&self, body: impl FnOnce(&mut Books<S>) -> R) -> R {
        if !S::Journal::TRACED {
            return self.0.with(body);
        }
        let mut noted = false;
        let result = self.0.with(|books| {
            // Notes from before are their author's to deliver: this call may come from the sink.
            let sequence =
                |books: &mut Books<S>| books.journal.get().map(|journal| journal.sequence());
            let before = sequence(books);
            let result = body(books);
            noted = sequence(books) != before;
            result
        });
        if noted {
            self.deliver();
        }
        result
    }

    #[cold]
    #[inline(never)]
    fn deliver(&self) {
        let mut more = true;
        while more {
            let taken = self.0.with(|books| {
                let journal = books.journal.get()?;
                journal.take().inspect(|_| more = journal.has_notes())
            });
            let Some((mut event, sink)) = taken else { return };
            event.time = sink.now();
            sink.call(|sink| sink.record(&event));
        }
    }
}

impl<B: Backend, L: Lock, S: Storage> Recording for Manager<B, L, S> {
    fn set_sink(&self, mut sink: Option<SharedSink>) -> Result<()> {
        if !S::Journal::TRACED {
            return Err(Error::Invalid("a memory records only if its storage is `Traced`"));
        }
        let device = self.backend.device();
        let budget = self.budget(Budget::Device);
        let names = heap_names(self.backend.heaps());
        let start = |books: &mut Books<Built<S, B>>, sink: &mut _| {
            books.journal.get()?.trade(sink, names).then(|| {
                books.journal.note(|| Kind::Start { device: Label::new(device.name), budget });
                books.latest_serial()
            })
        };
        let latest = loop {
            let started = self.books.with(|books| start(books, &mut sink));
            self.books.deliver();
            if let Some(latest) = started {
                break latest;
            }
        };
        self.note_each(|books, index| books.regions.note_region(index, &mut books.journal));
        self.note_each(|books, index| books.note_existing_buffer(index, latest));
        Ok(())
    }

    #[inline]
    fn label(&self, record: RecordId, text: &dyn fmt::Display) {
        if S::Journal::TRACED && self.books.with(|books| books.journal.is_on()) {
            let text = Label::from_display(text);
            self.books.with(|books| {
                let buffer = books.record(record).serial;
                books.journal.note(|| Kind::Label { buffer, text });
            });
        }
    }
}

impl<B: Backend, L: Lock, S: Storage> Manager<B, L, S> {
    /// Goes through a table, one spell for each index, until `note` says that it has ended.
    fn note_each(&self, note: impl Fn(&mut Books<Built<S, B>>, usize) -> bool) {
        let mut index = 0;
        while self.books.with(|books| books.journal.is_on() && note(books, index)) {
            index += 1;
        }
    }

    /// Blocks until `mark` is complete.
    #[inline(always)]
    pub(super) fn timed_wait(&self, mark: Mark) -> Result<(), Fault> {
        if !S::Journal::TRACED {
            return self.backend.wait(mark);
        }
        let Some(sink) = self.books.with(|books| books.journal.get()?.sink()) else {
            return self.backend.wait(mark);
        };
        let began = sink.now();
        let waited = self.backend.wait(mark);
        let nanos = began.and_then(|began| sink.now()?.checked_sub(began));
        self.books.with(|books| books.journal.note(|| Kind::Wait { queue: mark.queue.0, nanos }));
        waited
    }

    /// An allocation of the memory's own, without which the user's call fails.
    #[inline(always)]
    pub(super) fn allocate_noting(
        &self,
        request: &Request,
        patience: Patience,
    ) -> Result<RecordId> {
        if !S::Journal::TRACED || request.urgency != Urgency::Needed {
            return self.allocate(request, patience);
        }
        self.allocate(request, patience).inspect_err(|error| self.note_failure(request, error))
    }

    /// Notes that an allocation failed, if that was for lack of room.
    #[inline(always)]
    pub(super) fn note_failure(&self, request: &Request, error: &Error) {
        if S::Journal::TRACED
            && let Some(failure) = self.failure(request, error)
        {
            self.books.with(|books| books.journal.note(|| failure));
        }
    }

    #[cold]
    fn failure(&self, request: &Request, error: &Error) -> Option<Kind> {
        Some(match *error {
            Error::OutOfMemory(shortage) => Kind::Failure {
                cause: reason(shortage.cause),
                size: shortage.requested,
                heap: Name::new(shortage.heap),
                budget: shortage.total,
                used: shortage.used,
                pending: shortage.pending,
                largest: shortage.largest_free,
            },
            Error::TooLarge { requested, limit } => {
                let heap = &self.backend.heaps()[usize::from(self.next_heap(request, 0)?)];
                let ledger = self.books.with(|books| *books.regions.ledger(heap.budget));
                Kind::Failure {
                    cause: Reason::TooLarge,
                    size: requested,
                    heap: Name::new(heap.name),
                    budget: self.budget(heap.budget),
                    used: ledger.used,
                    pending: ledger.pending,
                    largest: limit,
                }
            }
            _ => return None,
        })
    }
}

fn heap_names(heaps: &[Heap]) -> [&'static str; 16] {
    core::array::from_fn(|index| heaps.get(index).map_or("", |heap| heap.name))
}

fn reason(cause: Cause) -> Reason {
    match cause {
        Cause::Budget => Reason::Budget,
        Cause::HeapFull => Reason::HeapFull,
        Cause::Fragmentation => Reason::Fragmentation,
        Cause::FencesPending => Reason::FencesPending,
        Cause::Slots(TableKind::Regions) => Reason::RegionSlots,
        Cause::Slots(_) => Reason::BufferSlots,
        Cause::DeviceLimit => Reason::DeviceLimit,
    }
}
