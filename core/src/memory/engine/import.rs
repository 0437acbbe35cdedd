//! Taking foreign memory in, and giving it back.
#![allow(unsafe_code)]

use core::any::TypeId;
use core::mem::ManuallyDrop;

use super::{Allocate, Manager, Queues};
use crate::backend::{Backend, Fault, FaultKind, Foreign, Heap, Mark, Place};
use crate::memory::books::{Books, Import};
use crate::memory::storage::Built;
use crate::memory::{Owner, Patience, RecordId, Request};
use crate::{Align, Error, Intent, Lock, Options, Result, Sharing, Storage, TableKind};

pub trait Imports {
    /// Makes a buffer of foreign memory in place, or says `None` if it must be bounced. The owner
    /// is taken only if a buffer is made.
    ///
    /// # Safety
    ///
    /// As for `Buffer::import`.
    unsafe fn import(
        &self,
        foreign: &Foreign,
        element: Align,
        ready: Option<Mark>,
        owner: &mut Option<Owner>,
    ) -> Result<Option<RecordId>>;
    /// Ties foreign memory and its owner to the buffer that stands in for it.
    fn bounce(&self, record: RecordId, foreign: &Foreign, owner: &mut Option<Owner>) -> Result<()>;
    /// The foreign memory behind a buffer, if that can be handed back to an owner of this kind
    /// (or any), and whether it is bounced.
    fn imported(&self, record: RecordId, kind: Option<TypeId>) -> Result<(Place, bool)>;
    /// Releases the foreign memory of a buffer that is about to be dropped, and whose work has
    /// finished.
    fn detach_import(&self, record: RecordId) -> Option<Owner>;
}

impl<B: Backend, L: Lock, S: Storage> Imports for Manager<B, L, S> {
    unsafe fn import(
        &self,
        foreign: &Foreign,
        element: Align,
        ready: Option<Mark>,
        owner: &mut Option<Owner>,
    ) -> Result<Option<RecordId>> {
        if foreign.len == 0 {
            return Ok(None);
        }
        // The same memory may have been imported before, and a driver registers it only once.
        self.tidy()?;
        if let Some(mark) = ready.filter(|_| self.may_map(foreign)) {
            self.reach(mark, Patience::Block)?;
        }
        // SAFETY: the caller's promise, and the owner is kept until the import is released. No work
        // is left on memory that will be mapped.
        let place = match self.checked(unsafe { self.backend.import(foreign) }) {
            Err(Error::Backend(Fault { kind: FaultKind::Unsupported, .. }))
                if foreign.host.is_some() =>
            {
                return Ok(None);
            }
            place => place?,
        };
        let entered = self.enter(foreign, element, place, ready, owner);
        if !matches!(entered, Ok(Some(_))) {
            // The work before `ready` began without the import, so a failed wait need not keep it.
            _ = ready.map(|mark| self.reach(mark, Patience::Block));
            // SAFETY: it was just imported, and nothing has been told of it.
            unsafe { self.backend.release_import(place, foreign.len) };
        }
        entered
    }

    fn bounce(&self, record: RecordId, foreign: &Foreign, owner: &mut Option<Owner>) -> Result<()> {
        let place = Place { host: foreign.host, ..Place::new(0, 0) };
        self.offer(owner, false, |books, import| books.bounce(record, place, import))
    }

    fn imported(&self, record: RecordId, kind: Option<TypeId>) -> Result<(Place, bool)> {
        self.books.with(|books| books.imported(record, kind))
    }

    fn detach_import(&self, record: RecordId) -> Option<Owner> {
        self.release(self.books.with(|books| books.detach_import(record))?)
    }
}

impl<B: Backend, L: Lock, S: Storage> Manager<B, L, S> {
    /// Whether an import may become exclusive. That starts out with the host, so the driver maps it,
    /// which may read or write its bytes.
    fn may_map(&self, foreign: &Foreign) -> bool {
        let is_for_imports =
            |heap: &Heap| heap.sharing == Sharing::Exclusive && !heap.serves(Intent::Unified);
        foreign.host.is_some()
            && foreign.handle.is_none()
            && self.backend.heaps().iter().any(is_for_imports)
    }

    fn enter(
        &self,
        foreign: &Foreign,
        element: Align,
        place: Place,
        ready: Option<Mark>,
        owner: &mut Option<Owner>,
    ) -> Result<Option<RecordId>> {
        let options = Options::plain().align(element);
        let request = Request { options, ..Request::scratch(foreign.len as usize) };
        let need = self.need(&request, place.heap)?;
        let ends = place.host.map_or(0, |host| host.addr().get() as u64) | foreign.len;
        if need.heap.sharing == Sharing::Maintained && !need.heap.align.divides(ends) {
            // Invalidating a shared line would drop the neighbour's writes, so the host can bounce
            // only what it wrote itself.
            let shared = Error::Invalid(
                "memory that the device has written is imported in whole cache lines",
            );
            return ready.map_or(Ok(None), |_| Err(shared));
        }
        self.offer(owner, true, |books, import| books.import(&need, place, ready, import)).map(Some)
    }

    /// Offers the owner to the books, and puts it back if they leave it.
    fn offer<R>(
        &self,
        owner: &mut Option<Owner>,
        registered: bool,
        enter: impl Fn(&mut Books<Built<S, B>>, &mut Option<Import>) -> Result<R>,
    ) -> Result<R> {
        let mut import =
            owner.take().map(|owner| Import { owner: ManuallyDrop::new(owner), registered });
        let mut entered = self.books.with(|books| enter(books, &mut import));
        if matches!(entered, Err(Error::TableFull(TableKind::Regions))) {
            self.release_idle(true);
            entered = self.books.with(|books| enter(books, &mut import));
        }
        *owner = import.map(|import| ManuallyDrop::into_inner(import.owner));
        entered
    }
}
