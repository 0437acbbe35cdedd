//! Buffers that a plan places inside another buffer, its arena.
//!
//! A tenant has a site of no size and no block, so that freeing it is like freeing any buffer. When
//! the arena goes, the tenants that are left get blocks of their own, cut from its block.

use super::{Blocker, Books, Journaling, Need, RecordId};
use crate::Flags;
use crate::backend::Fault;
use crate::memory::storage::Build;
use crate::trace::Kind;

/// A planned buffer, which may have been freed since.
#[derive(Clone, Copy, Debug)]
pub struct Tenant {
    pub record: RecordId,
    serial: u64,
}

/// Why a tenant's bytes cannot be used again yet.
#[derive(Clone, Copy, Debug)]
pub enum Stay {
    Live,
    Pending(Blocker),
}

impl<S: Build> Books<S> {
    /// Makes a buffer `offset` bytes into a pooled arena, if there is a record for it.
    pub fn admit_tenant(
        &mut self,
        need: &Need<'_>,
        arena: RecordId,
        offset: u64,
    ) -> Result<Option<Tenant>, Fault> {
        self.alive()?;
        self.retire_oldest_if_finished();
        if !self.has_spare_record() {
            return Ok(None);
        }
        let arena = self.record(arena).site.filter(|_| need.size > 0);
        let site = arena.map(|arena| self.regions.sublet(&arena, offset));
        let record = self.enter(&Need { flags: need.flags | Flags::PLANNED, ..*need }, site);
        Ok(Some(Tenant { record, serial: self.serial }))
    }

    /// What still holds a tenant's bytes. Once nothing does, nothing ever will.
    pub fn stay(&self, tenant: Tenant) -> Option<Stay> {
        let record = &self.records[tenant.record.index()];
        if record.serial != tenant.serial || record.site.is_none() {
            return None;
        }
        if record.parts > 0 {
            return Some(Stay::Live);
        }
        let unfinished = record.uses.all().iter().find(|work| !work.is_finished(&self.timelines));
        unfinished.map(|work| Stay::Pending(work.blocker(tenant.record)))
    }

    /// Gives a tenant that is staying the top of an arena that is about to be freed. If that cannot
    /// be done, what is left of the arena is kept for good, and this returns false.
    pub fn cede(&mut self, arena: RecordId, tenant: Tenant) -> bool {
        let staying = self.stay(tenant).and(self.record(tenant.record).site);
        let Some(mut site) = staying.filter(|site| site.size == 0) else { return true };
        let arena = &mut self.records[arena.index()];
        if self.regions.cede(&mut arena.site, &mut site).is_none() {
            arena.parts += 1;
            return false;
        }
        // It is now longer than its block, as tenants are.
        arena.flags |= Flags::PLANNED;
        self.journal.note(|| Kind::Inherit {
            buffer: tenant.serial,
            arena: arena.serial,
            reserved: site.size,
            region: site.region(),
            offset: site.offset(),
        });
        let record = &mut self.records[tenant.record.index()];
        record.site = Some(site);
        if record.parts == 0 {
            let ledger = self.regions.ledger_of(&site);
            ledger.used -= site.size;
            ledger.pending += site.size;
        }
        true
    }
}
