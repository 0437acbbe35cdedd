//! Foreign memory in the books. It has a region of its own, and counts against no budget.

use core::any::TypeId;

use super::regions::{Import, Spent};
use super::{Books, Need, RecordId};
use crate::backend::{Mark, Place};
use crate::coherence::Layout;
use crate::memory::storage::Build;
use crate::{Align, Error, Flags, Result, Side, TableKind};

impl<S: Build> Books<S> {
    /// Enters memory that the backend has imported, and that the device last wrote if `ready`.
    /// The import is taken only on success, so that no owner is dropped under the lock.
    pub fn import(
        &mut self,
        need: &Need<'_>,
        place: Place,
        ready: Option<Mark>,
        import: &mut Option<Import>,
    ) -> Result<RecordId> {
        self.alive()?;
        if !self.has_spare_record() {
            return Err(Error::TableFull(TableKind::Buffers));
        }
        let site =
            self.regions.add_foreign(need.heap.budget, place, need.layout.len as u64, import)?;
        let id = self.enter(need, Some(site));
        let record = self.record(id);
        let writer =
            if ready.is_some() || record.is_mirrored() { Side::Device } else { Side::Host };
        record.coherence.assume_written_by(writer);
        record.last_side = writer;
        record.seen[writer as usize] = true;
        record.flags = need.heap.flags | Flags::DEDICATED | Flags::IMPORTED;
        let bits = place.offset
            | place.address.unwrap_or(0)
            | place.host.map_or(0, |host| host.addr().get() as u64);
        // A host half gets this alignment too, so it is never below the elements'.
        let most = need.align.max(need.heap.align);
        record.align = Align::at_least(1 << (bits | most.bytes()).trailing_zeros()).max(need.align);
        if let Some(mark) = ready {
            record.uses.await_writer(mark, record.coherence.whole());
        }
        Ok(id)
    }

    /// Makes an ordinary buffer the stand-in for foreign memory that the device cannot use.
    pub fn bounce(
        &mut self,
        id: RecordId,
        place: Place,
        import: &mut Option<Import>,
    ) -> Result<()> {
        let len = self.record(id).coherence.layout().len as u64;
        let site = self.regions.add_foreign(crate::backend::Budget::Device, place, len, import)?;
        let record = self.record(id);
        record.stands_in_for = Some(site.region());
        record.flags |= Flags::BOUNCED;
        Ok(())
    }

    /// The foreign memory behind a buffer that has one owner, if its own owner is of this kind (or
    /// any), and whether it is bounced.
    pub fn imported(&mut self, id: RecordId, kind: Option<TypeId>) -> Result<(Place, bool)> {
        let record = &self.records[id.index()];
        let region = record.stands_in_for.or(record.site.map(|site| site.region()));
        match region.and_then(|region| self.regions.foreign(region)) {
            None => Err(Error::Invalid("only an imported buffer is handed back")),
            Some(_) if record.parts > 1 => {
                Err(Error::Invalid("only a whole buffer is handed back"))
            }
            Some((_, owner)) if kind.is_some_and(|kind| kind != owner) => {
                Err(Error::Invalid("a buffer is handed back as its owner's type"))
            }
            Some((place, _)) => Ok((place, record.stands_in_for.is_some())),
        }
    }

    /// Takes the foreign memory from a buffer whose work has finished, and which is about to go.
    pub fn detach_import(&mut self, id: RecordId) -> Option<Spent> {
        let record = &mut self.records[id.index()];
        let region = record.stands_in_for.take().or_else(|| {
            record.uses.prune(&self.timelines);
            record.coherence.reset(Layout { len: 0, ..*record.coherence.layout() }, true);
            record.site.take().map(|site| site.region())
        })?;
        self.regions.remove(region)
    }
}
