//! What an access must do next: the coherence plan, joined with the work in flight.

use core::ptr::NonNull;

use super::uses::{Phase, Submitter, Touch, Use};
use super::{Blocker, Books, Record, RecordId};
use crate::backend::{Destination, Peer, Place, QueueId};
use crate::bytes::Bytes;
use crate::coherence::{Change, Mode, Plan, Step};
use crate::memory::access::Grant;
use crate::memory::storage::Tables;
use crate::memory::{Access, Ticket, Window, Work};
use crate::{Align, Busy, Error, Intent, Result, Sharing, Side, Table};

/// What the engine does before it asks again.
#[derive(Clone, Copy, Debug)]
pub enum Action<'a> {
    Done(Grant),
    /// Nothing: the books made progress, and only want the lock to be free for a moment.
    Again,
    MakeHostHalf {
        len: u64,
        align: Align,
    },
    /// Fence, order after or wait for earlier work. A queue may be ordered if one is named.
    Settle(Blocker, Option<QueueId>),
    /// The buffer is claimed: carry this out, then call [`Books::finish`].
    Perform(Job<'a>),
}

/// A backend call or a host write, with every address worked out.
#[derive(Clone, Copy, Debug)]
pub enum Task<'a> {
    Copy { to: Place, from: Place },
    Fill { to: Place, pattern: &'a [u8] },
    CopyFromPeer { to: Place, from: Peer<'a> },
    Migrate(Place, Destination),
    ZeroHost(Place),
    Clean(Place),
    Invalidate(Place),
    HandOver(Place),
    TakeBack(Place),
}

#[derive(Clone, Copy, Debug)]
pub struct Job<'a> {
    pub task: Task<'a>,
    pub len: u64,
    /// The access's result, if this is its own work and not a step towards it.
    pub grant: Option<Grant>,
    change: Option<Change>,
}

/// What some work is about to do to a buffer.
#[derive(Clone, Copy)]
struct Footprint {
    bytes: Bytes,
    touch: Touch,
    /// The phase that it opens in, if it goes on the access's queue and not on the host.
    queued: Option<Phase>,
}

impl<S: Tables> Books<S> {
    /// `steps` is the access's own transfers that have no fence yet; consecutive ones share one.
    #[inline]
    pub fn decide<'a>(
        &mut self,
        access: &Access<'a>,
        steps: &mut Option<Ticket>,
    ) -> Result<Action<'a>> {
        self.alive()?;
        let Access { window, side, mode, work, .. } = *access;
        let record = &mut self.records[window.record.index()];
        if side == Side::Host
            && record.intent == Intent::DeviceOnly
            && !matches!(work, Work::HostBytes)
        {
            return Err(Error::DeviceOnly);
        }
        if window.bytes.is_empty() {
            return Ok(Action::Done(Grant {
                place: Place::new(record.heap, 0),
                ticket: None,
                leased: false,
                transferred: false,
            }));
        }
        if side == Side::Host && record.is_mirrored() && record.host_half.is_none() {
            return match mode {
                Mode::Mark { .. } => Err(Error::WouldLoseData { side, offset: window.bytes.start }),
                _ => Ok(Action::MakeHostHalf {
                    len: record.coherence.layout().len,
                    align: record.align,
                }),
            };
        }

        if !record.claimed {
            record.coherence.rejoin(window.scope);
        }
        if window.unique {
            record.uses.orphan(|work| work.bytes.overlaps(window.scope));
        }
        let plan = record.coherence.plan(side, mode, window.bytes);
        // Whoever has the claim writes only stale bytes, so current ones can be read meanwhile.
        let harmless = side == Side::Host && mode == Mode::Read && plan == Plan::Ready(None);
        if record.claimed && !(harmless && record.sharing() != Sharing::Exclusive) {
            return Err(Error::Busy(Busy::Contended));
        }
        record.uses.prune(&self.timelines);

        let continues =
            matches!(plan, Plan::Prepare(Change { step: Some(step), .. }) if is_queued(step));
        if !continues && let Some(ticket) = steps.take() {
            return Ok(Action::Settle(Blocker::Open(ticket), None));
        }
        match plan {
            Plan::Ready(change) => self.begin_work(access, change),
            Plan::Prepare(change) => self.begin_step(access, change, steps),
            Plan::WouldLose(offset) => Err(Error::WouldLoseData { side, offset }),
            Plan::NoRoom => Err(Error::TableFull(Table::Ranges)),
        }
    }

    /// Ends the claim. `outcome` is absent if the job failed, and holds any new host pointer.
    pub fn finish(
        &mut self,
        access: &Access<'_>,
        job: &Job<'_>,
        outcome: Option<Option<NonNull<u8>>>,
    ) {
        let id = access.window.record;
        let record = &mut self.records[id.index()];
        record.claimed = false;
        let Some(host) = outcome else { return };
        if let Some(change) = job.change {
            record.coherence.apply(change);
        }
        if let Some((host, site)) = host.zip(record.site) {
            self.regions.around(&site).0.host = Some(host);
        }

        record.transferred |=
            matches!(job.change, Some(Change { step: Some(Step::Upload | Step::Download), .. }));
        let mirrored = record.is_mirrored();
        let moved = match (job.change.and_then(|change| change.step), access.work) {
            (Some(Step::Upload), _) => Some((id, Side::Device)),
            (Some(Step::Download), _) => Some((id, Side::Host)),
            (None, Work::Copy { source, .. }) => {
                match (self.record(source).is_mirrored(), mirrored) {
                    (false, true) => Some((id, Side::Device)),
                    (true, false) => Some((source, Side::Host)),
                    _ => None,
                }
            }
            _ => None,
        };
        if let Some((id, to)) = moved {
            self.record(id).transfers.count(to, job.len);
            self.transfers.count(to, job.len);
        }
    }

    /// Gives a buffer its host half, unless another reader got there first.
    pub fn attach_host_half(&mut self, id: RecordId, half: RecordId) {
        if *self.record(id).host_half.get_or_insert(half) != half {
            self.free(half);
        }
    }

    /// Keeps a boundary at `at` for a split of the window's scope.
    pub fn split(&mut self, window: &Window, at: u64) -> Result<()> {
        self.alive()?;
        let record = self.record(window.record);
        if record.claimed {
            return Err(Error::Busy(Busy::Contended));
        }
        record.coherence.rejoin(window.scope);
        record.coherence.split(at).then_some(()).ok_or(Error::TableFull(Table::Ranges))
    }

    /// Where `side` sees a byte of a buffer that is not empty.
    #[inline]
    pub fn place_of(&mut self, id: RecordId, side: Side, offset: u64) -> Place {
        let record = &self.records[id.index()];
        let copy = record
            .host_half
            .filter(|_| side == Side::Host)
            .map_or(record, |half| &self.records[half.index()]);
        copy.site
            .as_ref()
            .map_or(Place::new(record.heap, 0), |site| self.regions.place(site).at(offset))
    }

    /// The bytes are current: the access itself can begin, once earlier work allows.
    #[inline]
    fn begin_work<'a>(
        &mut self,
        access: &Access<'a>,
        change: Option<Change>,
    ) -> Result<Action<'a>> {
        let Access { window, side, mode, work, .. } = *access;
        let record = self.record(window.record);
        let (mirrored, exclusive) = (record.is_mirrored(), record.sharing() == Sharing::Exclusive);
        let mut footprint = Footprint {
            bytes: window.bytes,
            touch: Touch::new(side, mode != Mode::Read, mirrored),
            queued: None,
        };
        match work {
            Work::Slice | Work::HostBytes | Work::Arrive => {}
            Work::Guard => footprint.queued = Some(Phase::Guarded),
            Work::Fill(_) | Work::Copy { .. } | Work::CopyFromPeer(_) => {
                footprint.queued = Some(Phase::Submitted)
            }
            Work::Transfer => footprint.touch = Touch::NOTHING,
            Work::DropHostHalf => footprint.touch = Touch::new(Side::Host, true, mirrored),
            // It counts as a write, so that readers wait for the pages rather than fault on them.
            Work::Migrate(_) => {
                let bytes = if exclusive { record.coherence.whole() } else { window.bytes };
                footprint = Footprint {
                    bytes,
                    touch: Touch::new(side, true, mirrored),
                    queued: Some(Phase::Submitted),
                };
            }
        }
        let mut ticket = None;
        if let Some(first) = self.admit(access, footprint, &mut ticket)? {
            return Ok(first);
        }

        let place = self.place_of(window.record, side, window.bytes.start);
        let record = &mut self.records[window.record.index()];
        let leased = exclusive && matches!(work, Work::Slice | Work::HostBytes);
        let transferred = core::mem::take(&mut record.transferred);
        let grant = Grant { place, ticket, leased, transferred };
        record.leases = record.leases.saturating_add(u32::from(leased));
        record.seen[side as usize] = true;
        if !matches!(work, Work::Arrive | Work::DropHostHalf | Work::Transfer | Work::Migrate(_)) {
            self.prefetches.score(record, side, window.bytes, transferred);
        }
        if !matches!(work, Work::Migrate(_)) {
            record.last_side = side;
        }
        let task = match work {
            Work::Fill(pattern) => Task::Fill { to: place, pattern },
            Work::Copy { from, .. } => Task::Copy { to: place, from },
            Work::CopyFromPeer(from) => Task::CopyFromPeer { to: place, from },
            Work::Migrate(to) => Task::Migrate(place, to),
            _ => {
                if let Some(change) = change {
                    record.coherence.apply(change);
                }
                if matches!(work, Work::DropHostHalf)
                    && let Some(half) = record.host_half.take()
                {
                    record.seen[Side::Host as usize] = false;
                    self.free(half);
                }
                return Ok(Action::Done(grant));
            }
        };
        // The old contents are given up only once the new ones are sure to come.
        record.claimed = true;
        Ok(Action::Perform(Job { task, len: window.len(), grant: Some(grant), change }))
    }

    fn begin_step<'a>(
        &mut self,
        access: &Access<'a>,
        change: Change,
        steps: &mut Option<Ticket>,
    ) -> Result<Action<'a>> {
        let Access { window, .. } = *access;
        let record = self.record(window.record);
        let Some(step) = change.step else {
            record.coherence.apply(change);
            return Ok(Action::Again);
        };
        if step == Step::HandOver {
            if window.unique && window.scope == record.coherence.whole() {
                record.leases = 0;
            }
            if record.leases > 0 {
                return Err(Error::Busy(Busy::OtherSide));
            }
        }

        let (mirrored, granule, site) =
            (record.is_mirrored(), record.coherence.layout().granule, record.site);
        let reads = |side| Touch::new(side, false, mirrored);
        let writes = |side| Touch::new(side, true, mirrored);
        let touch = match step {
            Step::Upload => reads(Side::Host).and(writes(Side::Device)),
            Step::Download => reads(Side::Device).and(writes(Side::Host)),
            // Dirty lines hold bytes that the host wrote after all earlier work on them.
            Step::Clean => Touch::NOTHING,
            Step::Invalidate => reads(Side::Host),
            Step::ZeroHost | Step::TakeBack => writes(Side::Host),
            Step::ZeroDevice | Step::HandOver => writes(Side::Device),
        };
        let queued = is_queued(step).then_some(Phase::Submitted);
        if let Some(first) =
            self.admit(access, Footprint { bytes: change.bytes, touch, queued }, steps)?
        {
            return Ok(first);
        }

        let host = self.place_of(window.record, Side::Host, change.bytes.start);
        let device = self.place_of(window.record, Side::Device, change.bytes.start);
        let len = change.bytes.len();
        let lines = granule.ceil(len).unwrap_or(len);
        let (region, size) = site.map_or((device, len), |site| {
            let (region, size) = self.regions.around(&site);
            (*region, size)
        });
        let (task, len) = match step {
            Step::Upload => (Task::Copy { to: device, from: host }, len),
            Step::Download => (Task::Copy { to: host, from: device }, len),
            Step::Clean => (Task::Clean(host), lines),
            Step::Invalidate => (Task::Invalidate(host), lines),
            Step::ZeroHost => (Task::ZeroHost(host), len),
            Step::ZeroDevice => (Task::Fill { to: device, pattern: &[0] }, len),
            Step::HandOver => (Task::HandOver(region), size),
            Step::TakeBack => (Task::TakeBack(region), size),
        };
        self.record(window.record).claimed = true;
        Ok(Action::Perform(Job { task, len, grant: None, change: Some(change) }))
    }

    /// Says what must be settled before some work. If nothing must and the work is queued, its
    /// range is opened under `ticket`, or added to the one that is there.
    #[inline]
    fn admit<'a>(
        &mut self,
        access: &Access<'a>,
        work: Footprint,
        ticket: &mut Option<Ticket>,
    ) -> Result<Option<Action<'a>>> {
        let (id, queue) = (access.window.record, access.queue);
        let Record { uses, claimed, .. } = &mut self.records[id.index()];
        let by =
            work.queued.map(|_| Submitter { queue, serial: self.timelines.get_mut(queue).serial });
        if let Some(earlier) = uses.conflict(work.bytes, work.touch, by) {
            if may_be_guarded(earlier, access) {
                return Err(Error::Busy(Busy::OtherSide));
            }
            // Claimed work may not have been submitted yet, so a fence now could come before it.
            if *claimed && earlier.phase != Phase::Fenced {
                return Err(Error::Busy(Busy::Contended));
            }
            // The built-in queues serve every thread, so they never wait for anyone's work.
            let ordering = by.filter(|by| by.serial != 0).map(|by| by.queue);
            return Ok(Some(Action::Settle(earlier.blocker(id), ordering)));
        }
        let Some(phase) = work.queued else {
            return Ok(None);
        };

        self.serial += 1;
        let new = Ticket { record: id, queue, number: self.serial };
        if !ticket.is_some_and(|old| uses.extend(old.number, new.number, work.bytes, work.touch)) {
            if !uses.open(new, work.bytes, work.touch, phase) {
                let oldest = uses.all().iter().find(|earlier| !may_be_guarded(earlier, access));
                let oldest = oldest.ok_or(Error::TableFull(Table::Ranges))?;
                return Ok(Some(Action::Settle(oldest.blocker(id), None)));
            }
            self.timelines.get_mut(queue).open += 1;
        }
        *ticket = Some(new);
        Ok(None)
    }
}

fn is_queued(step: Step) -> bool {
    matches!(step, Step::Upload | Step::Download | Step::ZeroDevice | Step::HandOver)
}

/// Whether `work` may belong to a guard that is still alive. If the borrow behind `access` could
/// not exist beside that guard, then the guard was forgotten, and the range may be closed for it.
fn may_be_guarded(work: &Use, access: &Access<'_>) -> bool {
    let window = access.window;
    let excluded = work.bytes.overlaps(window.scope) && work.touch.writes();
    let overwritten = access.mode != Mode::Read && work.bytes.overlaps(window.bytes);
    work.phase == Phase::Guarded && !excluded && !overwritten
}
