//! A run of a memory: its events, and the truth behind them.

use hetmem_core::trace::{Maintenance, Reason, Role};
use hetmem_core::{Align, Side};
use hetmem_readers::trace::{self, Action, Format};

use super::super::expected::{Buffer, Expected};
use super::super::{awkward_text, size};
use super::lines::{Said, Word, said};
use crate::Dice;

const HEAP: &str = "ram 0";
/// Buffers lie in the first two regions. The last comes and goes.
const ADDRESSES: [Option<u64>; 3] = [Some(1 << 63), None, Some(4096)];
/// The distance between two places in a region, which is more than any buffer takes.
const STRIDE: u64 = 1 << 56;

/// A buffer that is live, or whose free is pending.
struct Held {
    /// Its index among the expected buffers, which is also its number.
    index: usize,
    role: Role,
    /// Its region and offset.
    site: Option<(u16, u64)>,
    /// Its index among the expected stays.
    stay: Option<usize>,
}

impl Held {
    /// How many of its reserved bytes lie before its offset.
    fn lead(&self, reserved: u64) -> u64 {
        u64::from(self.site.is_some() && self.role == Role::Internal && reserved > 1)
    }
}

/// As many of its first characters as fit in `bytes`.
fn first(bytes: usize, text: &str) -> String {
    let fits = |&(at, c): &(usize, char)| at + c.len_utf8() <= bytes;
    text.char_indices().take_while(fits).map(|(_, c)| c).collect()
}

pub struct Run {
    events: Vec<(u64, Said)>,
    /// The sequence number of the next event.
    next: u64,
    expected: Expected,
    held: Vec<Held>,
    /// The indices, among those expected, of the regions that are held.
    regions: [Option<usize>; 3],
    sites_used: u64,
}

impl Run {
    pub fn begin(dice: &mut Dice<'_>) -> Self {
        let (next, expected) =
            (dice.pick(&[0, 0, 40, u64::MAX - 999]), Expected::of(Format::Hetmem));
        let mut run = Self {
            events: vec![],
            next,
            expected,
            held: vec![],
            regions: [None; 3],
            sites_used: 0,
        };
        run.expected.starts_late = next > 0;
        if next == 0 {
            run.start(dice);
        } else {
            (0..2).for_each(|region| run.obtain(region));
        }
        run
    }

    /// The events with their sequence numbers, and what a reader should make of them.
    pub fn finish(mut self) -> (Vec<(u64, Said)>, Expected) {
        let end = self.events.last().map_or(0, |(sequence, _)| i128::from(*sequence) + 1);
        self.end_places(end);
        let buffers = &mut self.expected.buffers;
        buffers.iter_mut().filter(|b| !b.is_freed).for_each(|buffer| buffer.time.end = end);
        buffers.sort_by_key(|buffer| buffer.role.is_some());
        (self.events, self.expected)
    }

    /// Gives the event's time.
    fn say(&mut self, said: Said) -> i128 {
        self.events.push((self.next, said));
        self.next += 1;
        (self.next - 1).into()
    }

    pub fn step(&mut self, dice: &mut Dice<'_>) {
        match dice.below(16) {
            4..12 if !self.held.is_empty() => {
                let held = self.held.remove(dice.below(self.held.len()));
                let held = self.touch(held, dice);
                self.held.extend(held);
            }
            12 if dice.one_in(2) => self.start(dice),
            12.. => self.aside(dice),
            _ => self.allocate(dice),
        }
    }

    /// Recording begins, or goes on after a pause that some buffers did not outlive.
    fn start(&mut self, dice: &mut Dice<'_>) {
        let (device, budget) = (first(62, &awkward_text(3, dice)), size(dice));
        let time = self.say(said!("start" Start { device, budget }));
        self.end_places(time);
        (0..2).for_each(|region| self.obtain(region));
        for mut held in std::mem::take(&mut self.held) {
            let buffer = &mut self.expected.buffers[held.index];
            let (is_pending, outlives) = (buffer.is_freed, !dice.one_in(4));
            if !outlives && !is_pending {
                buffer.free(time);
            } else if outlives {
                self.announce(&mut held);
                if is_pending {
                    let (buffer, pending) = (held.index as u64, true);
                    self.say(said!("free" Free { buffer, pending }));
                }
                self.held.push(held);
            }
        }
    }

    fn end_places(&mut self, time: i128) {
        for region in self.regions.iter_mut().filter_map(Option::take) {
            self.expected.regions[region].2.end = time;
        }
        for stay in self.held.iter_mut().filter_map(|held| held.stay.take()) {
            self.expected.stays[stay].1.2.end = time;
        }
    }

    fn obtain(&mut self, region: u16) {
        let (heap, size, address) = (HEAP.to_owned(), 1 << 62, ADDRESSES[usize::from(region)]);
        let time = self.say(said!("region" Region { region, heap, size, address }));
        self.regions[usize::from(region)] = Some(self.expected.regions.len());
        self.expected.regions.push((address.unwrap_or(0), size, time..time));
    }

    fn new_site(&mut self, dice: &mut Dice<'_>) -> (u16, u64) {
        self.sites_used += 1;
        (dice.within(0..=1), self.sites_used * STRIDE)
    }

    fn allocate(&mut self, dice: &mut Dice<'_>) {
        let (role, read_as) = dice.pick(&[
            (Role::User, None),
            (Role::User, None),
            (Role::User, None),
            (Role::Unknown, None),
            (Role::Internal, Some(trace::Role::Internal)),
            (Role::Import, Some(trace::Role::Import)),
            (Role::Planned, Some(trace::Role::Planned)),
        ]);
        let (index, time) = (self.expected.buffers.len(), self.next.into());
        let size = if dice.one_in(8) { 0 } else { size(dice) % (STRIDE / 2) };
        let (align, buffer) = (1 << dice.within(0..=12), Buffer::new(index, time..time, size));
        self.expected.buffers.push(Buffer { align, role: read_as, ..buffer });
        let mut site = (size > 0).then(|| self.new_site(dice));

        // Where a free was lost, the buffer that takes the place shows it.
        let is_rival = |held: &Held| held.stay.is_some() && held.role == role;
        if let Some(at) = self.held.iter().position(is_rival).filter(|_| size > 0 && dice.one_in(4))
        {
            let mut lost = self.held.remove(at);
            site = lost.site;
            self.leave(&mut lost, time);
            if !self.expected.buffers[lost.index].is_freed {
                self.expected.buffers[lost.index].free(time);
            }
        }
        let mut held = Held { index, role, site, stay: None };
        self.announce(&mut held);
        self.held.push(held);
    }

    fn reserved(&self, held: &Held) -> u64 {
        let Buffer { size, align, .. } = self.expected.buffers[held.index];
        if matches!(held.role, Role::Import | Role::Planned) {
            0
        } else {
            size.next_multiple_of(align)
        }
    }

    fn announce(&mut self, held: &mut Held) {
        let Buffer { size, align, .. } = self.expected.buffers[held.index];
        let (buffer, reserved, role) = (held.index as u64, self.reserved(held), held.role);
        let (align, heap) = (Align::at_least(align), HEAP.to_owned());
        let (region, offset) = (held.site.map(|site| site.0), held.site.map_or(0, |site| site.1));
        let lead = held.lead(reserved);
        let said = said!("alloc" Alloc { buffer, size, reserved, lead, align, heap, region, offset, role });
        let time = self.say(said);
        self.enter(held, time);
    }

    fn enter(&mut self, held: &mut Held, time: i128) {
        if let Some((region, offset)) = held.site.filter(|_| held.role != Role::Import) {
            let lead = held.lead(self.reserved(held));
            let address = ADDRESSES[usize::from(region)].unwrap_or(0) + offset - lead;
            let bytes = self.reserved(held).max(self.expected.buffers[held.index].size);
            held.stay = Some(self.expected.stays.len());
            self.expected.stays.push((held.index.to_string(), (address, bytes, time..time)));
        }
    }

    fn leave(&mut self, held: &mut Held, time: i128) {
        held.site = None;
        if let Some(stay) = held.stay.take() {
            self.expected.stays[stay].1.2.end = time;
        }
    }

    /// Does something with a buffer, and gives it back unless it is gone.
    fn touch(&mut self, mut held: Held, dice: &mut Dice<'_>) -> Option<Held> {
        let (buffer, time) = (held.index as u64, self.next.into());
        let truth = &mut self.expected.buffers[held.index];
        let is_movable = held.role == Role::User && truth.size > 0;
        match dice.below(8) {
            _ if truth.is_freed => {
                self.say(said!("retire" Retire { buffer }));
                self.leave(&mut held, time);
                return None;
            }
            0..3 => {
                truth.free(time);
                let pending = dice.one_in(2);
                self.say(said!("free" Free { buffer, pending }));
                if !pending {
                    self.leave(&mut held, time);
                    return None;
                }
            }
            3 => {
                let whole = dice.pick(&["", "\0", " ", "\r"]).to_owned() + &awkward_text(24, dice);
                let text = first(62, &whole);
                truth.label = Some(text.clone());
                let mut said = said!("label" Label { buffer, text });
                said.fields[1].1 = whole.word();
                self.say(said);
            }
            4 | 5 if is_movable && held.site.is_some() && dice.one_in(2) => {
                let bytes = self.reserved(&held);
                self.act(
                    said!("evict" Evict { buffer, bytes }),
                    Some(buffer),
                    bytes,
                    Action::Evict,
                );
                self.leave(&mut held, time);
            }
            4 | 5 if is_movable => {
                let (region, offset) = self.new_site(dice);
                let reserved = self.reserved(&held);
                let lead = held.lead(reserved);
                self.say(said!("move" Move { buffer, reserved, lead, region, offset }));
                self.leave(&mut held, time);
                held.site = Some((region, offset));
                self.enter(&mut held, time);
            }
            _ => self.access(buffer, dice),
        }
        Some(held)
    }

    fn access(&mut self, buffer: u64, dice: &mut Dice<'_>) {
        let (to, bytes, hit) = (dice.pick(&[Side::Host, Side::Device]), size(dice), dice.one_in(2));
        let (said, action) = match dice.below(4) {
            0 => (said!("transfer" Transfer { buffer, to, bytes }), Action::Transfer(to)),
            1 => {
                let actions = [Maintenance::Clean, Maintenance::Invalidate, Maintenance::Unknown];
                let action = dice.pick(&actions);
                (said!("cache" Cache { buffer, action, bytes }), Action::Cache)
            }
            2 => {
                let (buffer, to) = (Some(buffer), Some(to));
                (said!("prefetch" Prefetch { buffer, to, bytes }), Action::Prefetch)
            }
            _ => {
                let said = said!("prefetch-used" PrefetchUsed { buffer, to, bytes, hit });
                (said, Action::PrefetchUsed(hit))
            }
        };
        self.act(said, Some(buffer), bytes, action);
    }

    fn act(&mut self, said: Said, buffer: Option<u64>, bytes: u64, action: Action) {
        let time = self.say(said);
        self.expected.activity.push((time, buffer.map(|number| number.to_string()), bytes, action));
    }

    /// Something that concerns no buffer that is held.
    fn aside(&mut self, dice: &mut Dice<'_>) {
        let (time, size) = (self.next.into(), size(dice));
        match dice.below(7) {
            0 => {
                let (queue, nanos) = (size as u16, dice.one_in(2).then_some(size));
                self.act(said!("wait" Wait { queue, nanos }), None, 0, Action::Wait(nanos));
            }
            1 => {
                let (buffer, to, bytes) = (None::<u64>, None::<Side>, size);
                self.act(
                    said!("prefetch" Prefetch { buffer, to, bytes }),
                    None,
                    size,
                    Action::Prefetch,
                );
            }
            2 => {
                use Reason::*;
                let causes = [
                    Budget,
                    HeapFull,
                    Fragmentation,
                    FencesPending,
                    BufferSlots,
                    RegionSlots,
                    DeviceLimit,
                    TooLarge,
                    Unknown,
                ];
                let (cause, heap) = (dice.pick(&causes), first(23, &awkward_text(12, dice)));
                let [budget, used, pending, largest] = [1, 2, 3, 4].map(|n| size ^ n);
                self.say(
                    said!("failure" Failure { cause, size, heap, budget, used, pending, largest }),
                );
                self.expected.failures.push((time, size));
            }
            3 => match self.regions[2].take() {
                Some(index) => {
                    let region = 2u16;
                    self.say(said!("release" Release { region, size }));
                    self.expected.regions[index].2.end = time;
                }
                None => self.obtain(2),
            },
            4 => {
                let count = dice.within(1..=5);
                self.say(said!("dropped" Dropped { count }));
                self.next += count - 1;
                self.expected.lost_events += count;
            }
            5 => {
                let (buffer, pending) = (self.expected.buffers.len() as u64, false);
                self.say(said!("free" Free { buffer, pending }));
                let (role, unseen) =
                    (Some(trace::Role::Unseen), Buffer::new(buffer, time..time, 0));
                self.expected.buffers.push(Buffer { role, is_freed: true, ..unseen });
            }
            _ => {
                _ = self.say(Said { kind: "Unknown".into(), name: "teleport", fields: Vec::new() })
            }
        }
    }
}
