//! hetmem's own traces, alone or among the lines of a log.

mod places;

use std::collections::{HashMap, HashSet};
use std::mem;

use hetmem_core::trace::{self as format, Event, Kind, MARKER};

use super::header::Header;
use super::table::{self, Row};
use super::{Account, Action, Activity, Block, Contents, Failure, Flaw, History, Role, limits};
use places::Places;

pub(super) fn has_marker(bytes: &[u8]) -> bool {
    bytes.windows(MARKER.len()).any(|window| window == MARKER.as_bytes())
}

/// Whether it has events, and not only in the cells of whole rows under a table's `header`.
pub(super) fn is_recording(text: &str, header: Option<&Header>) -> bool {
    let only_quotes = |header: &Header| {
        let is_marked = |row: &Row| row.cells.iter().any(|cell| cell.contains(MARKER));
        let mut marked =
            table::rows(text, header).into_iter().flatten().filter(is_marked).peekable();
        marked.peek().is_some() && marked.all(|row| row.cells.len() == header.names.len())
    };
    text.contains(MARKER) && !header.is_some_and(only_quotes)
}

pub(super) fn parse(text: &str) -> Result<Contents, Flaw> {
    let events = events(text)?;
    let mut reader = Reader::default();
    let mut first_nanos = None;
    for &(event, line) in &events {
        let time = event.sequence.into();
        if let Some(nanos) = event.time {
            let elapsed = nanos.saturating_sub(*first_nanos.get_or_insert(nanos));
            reader.history.clock.push((time, elapsed as f64 / 1e9));
        }
        reader.apply(event.kind, time, line).map_err(|cause| Flaw::at(line, cause))?;
    }
    let (Some((first, _)), Some((last, _))) = (events.first(), events.last()) else {
        return Ok(reader.finish(0));
    };
    // Lines can also go missing on the way, and then only their numbers show it.
    let is_real = |(event, _): &&(Event, _)| !matches!(event.kind, Kind::Dropped { .. });
    let seen = events.iter().filter(is_real).count() as u64;
    let unseen = (last.sequence - first.sequence).saturating_add(1).saturating_sub(seen);
    reader.history.lost_events = reader.history.lost_events.max(unseen);
    reader.history.starts_late = !matches!(first.kind, Kind::Start { .. });
    Ok(reader.finish(i128::from(last.sequence) + 1))
}

/// The events in the order in which they happened, each with its line.
fn events(text: &str) -> Result<Vec<(Event, usize)>, Flaw> {
    limits::check(text.matches(MARKER).count(), limits::EVENTS, "events").map_err(Flaw::whole)?;
    let mut events = Vec::new();
    for (mut rest, line) in text.lines().zip(1..) {
        // Two writers to one console can leave two events on a line.
        while let Some(event) =
            Event::parse(rest).map_err(|error| Flaw::at(line, error.to_string()))?
        {
            if event.sequence == u64::MAX {
                return Err(Flaw::at(line, "with this event, the trace's end overflows 64 bits"));
            }
            events.push((event, line));
            let from_marker = &rest[rest.find(MARKER).unwrap_or(0)..];
            rest = from_marker.split_once(';').map_or("", |(_, after)| after);
        }
    }
    events.sort_by_key(|(event, _)| event.sequence);
    match events.windows(2).find(|pair| pair[0].0.sequence == pair[1].0.sequence) {
        Some([(event, first), (_, second)]) => Err(Flaw::at(
            *second,
            format!(
                "event {} is also on line {first}; keep the lines of one run of one memory",
                event.sequence
            ),
        )),
        _ => Ok(events),
    }
}

#[derive(Default)]
struct Reader {
    /// Every buffer that was named, with its role unless it is the program's own.
    buffers: Vec<(Block, Option<Role>)>,
    by_number: HashMap<u64, usize>,
    places: Places,
    /// When recording last began.
    started: Option<i128>,
    /// The buffers that were named or announced since then. No other can be live.
    recent: Vec<usize>,
    /// The buffers that were live or pending then, and have not been announced again.
    paused: HashSet<usize>,
    history: History,
}

impl Reader {
    fn apply(&mut self, kind: Kind, time: i128, line: usize) -> Result<(), String> {
        let mut act = |number: Option<u64>, bytes, action| {
            let buffer = number.map(|number| self.buffer(number, time, line));
            self.history.activity.push(Activity { time, buffer, bytes, action });
        };
        match kind {
            Kind::Transfer { buffer, to, bytes } => act(Some(buffer), bytes, Action::Transfer(to)),
            Kind::Cache { buffer, bytes, .. } => act(Some(buffer), bytes, Action::Cache),
            Kind::Wait { nanos, .. } => act(None, 0, Action::Wait(nanos)),
            Kind::Prefetch { buffer, bytes, .. } => act(buffer, bytes, Action::Prefetch),
            Kind::PrefetchUsed { buffer, bytes, hit, .. } => {
                act(Some(buffer), bytes, Action::PrefetchUsed(hit));
            }
            Kind::Evict { buffer, bytes } => {
                act(Some(buffer), bytes, Action::Evict);
                self.places.leave(self.by_number[&buffer], time);
            }
            Kind::Start { device, budget } => {
                self.history.device = Some(device.to_string());
                self.history.budget = Some(budget);
                self.restart(time);
            }
            Kind::Alloc { buffer, size, reserved, align, heap, region, offset, role } => {
                let index = self.allocate(buffer, time, line)?;
                let (block, kept_role) = &mut self.buffers[index];
                (block.size, block.align) = (size, align);
                *kept_role = match role {
                    format::Role::Internal => Some(Role::Internal),
                    format::Role::Import => Some(Role::Import),
                    format::Role::Planned => Some(Role::Planned),
                    _ => None,
                };
                if let Some(region) = region.filter(|_| role != format::Role::Import) {
                    self.places.name(region, heap.as_str());
                    self.settle(index, (region, offset), reserved.max(size), time);
                }
            }
            Kind::Move { buffer, region, offset } => {
                let index = self.buffer(buffer, time, line);
                let bytes = self.places.bytes(index).unwrap_or(self.buffers[index].0.size);
                self.settle(index, (region, offset), bytes, time);
            }
            Kind::Free { buffer, pending } => {
                let index = self.buffer(buffer, time, line);
                self.buffers[index].0.end(time);
                if !pending {
                    self.places.leave(index, time);
                }
            }
            Kind::Retire { buffer } => {
                let index = self.buffer(buffer, time, line);
                self.buffers[index].0.end(time);
                self.places.leave(index, time);
            }
            Kind::Label { buffer, text } => {
                let index = self.buffer(buffer, time, line);
                self.buffers[index].0.label = Some(text.as_str().into());
            }
            Kind::Region { region, heap, size, address } => {
                self.places.obtain(region, heap.as_str(), address, size, time);
            }
            Kind::Release { region, .. } => self.places.release(region, time),
            Kind::Failure { cause, size, heap, budget, used, pending, largest } => {
                let heap = heap.to_string();
                let account = Some(Account { cause, heap, budget, used, pending, largest });
                self.history.failures.push(Failure { time, size, account, ..Failure::default() });
            }
            Kind::Dropped { count } => {
                self.history.lost_events = self.history.lost_events.saturating_add(count);
            }
            _ => {}
        }
        Ok(())
    }

    /// The index of a buffer, which is [`Role::Unseen`] until it is allocated.
    fn buffer(&mut self, number: u64, time: i128, line: usize) -> usize {
        *self.by_number.entry(number).or_insert_with(|| {
            let block = Block::recorded(number.to_string(), time, 0, line);
            self.recent.push(self.buffers.len());
            self.buffers.push((block, Some(Role::Unseen)));
            self.buffers.len() - 1
        })
    }

    fn allocate(&mut self, number: u64, time: i128, line: usize) -> Result<usize, String> {
        let index = self.buffer(number, time, line);
        let (block, role) = &mut self.buffers[index];
        let is_new = *role == Some(Role::Unseen);
        if self.paused.remove(&index) {
            self.recent.push(index);
        } else if !is_new {
            return Err(format!("buffer {number} was already allocated on line {}", block.line));
        }
        // One whose free was pending stays freed.
        if is_new || Some(block.upper) == self.started {
            block.is_freed = false;
        }
        Ok(index)
    }

    /// Whatever the new place covers must have ended, although the event was lost.
    fn settle(&mut self, index: usize, at: (u16, u64), bytes: u64, time: i128) {
        let is_nested = self.buffers[index].1 == Some(Role::Planned);
        for covered in self.places.enter(index, at, bytes, is_nested, time) {
            self.buffers[covered].0.end(time);
        }
    }

    /// Recording begins, perhaps after a pause. What still exists is announced next.
    fn restart(&mut self, time: i128) {
        self.started = Some(time);
        let recent = mem::take(&mut self.recent).into_iter();
        let live = recent.filter(|&buffer| !self.buffers[buffer].0.is_freed);
        self.paused = live.chain(self.places.clear(time)).collect();
        self.paused.iter().for_each(|&buffer| self.buffers[buffer].0.end(time));
    }

    fn finish(mut self, end: i128) -> Contents {
        let own = self.buffers.iter().filter(|(_, role)| role.is_none()).count();
        let (mut blocks, mut history) = (Vec::with_capacity(own), self.history);
        let mut renumbered = Vec::with_capacity(self.buffers.len());
        for (mut block, role) in self.buffers {
            if !block.is_freed {
                block.upper = end;
            }
            renumbered.push(role.map_or(blocks.len(), |_| own + history.others.len()));
            match role {
                Some(role) => history.others.push((block, role)),
                None => blocks.push(block),
            }
        }
        self.places.clear(end);
        self.places.hand_over(&mut history);
        let active = history.activity.iter_mut().filter_map(|activity| activity.buffer.as_mut());
        for buffer in history.stays.iter_mut().map(|stay| &mut stay.buffer).chain(active) {
            *buffer = renumbered[*buffer];
        }
        Contents::recorded(blocks, history)
    }
}
