//! A memory's figures, worked out from its trace alone.

use std::collections::HashMap;
use std::ops::Range;

use hetmem::trace::{Event, Kind, Role};
use hetmem::{Side, Stats};

/// The alignment of the simulator's heaps that evict.
const MIRRORED_ALIGN: u64 = 256;

#[derive(Debug)]
struct Block {
    region: Option<u16>,
    bytes: Range<u64>,
    /// What it reserves while it is not evicted.
    size: u64,
    /// What it reserves after an eviction: less, if it began in a larger block that a queue freed.
    needed: u64,
    pending: bool,
}

#[derive(Debug, Default)]
pub struct Ledger {
    regions: HashMap<u16, u64>,
    blocks: HashMap<u64, Block>,
    numbers: Vec<u64>,
    events: u64,
    pub allocations: u64,
    pub to_device: u64,
    pub to_host: u64,
}

impl Ledger {
    /// Panics unless the events are complete, and could have happened in this order.
    pub fn of(events: &[Event]) -> Self {
        let mut ledger = Self::default();
        for event in events {
            assert!(ledger.follow(event), "{event} cannot follow {ledger:?}");
        }
        ledger
    }

    /// Whether this is the next event, and could have happened.
    pub fn follow(&mut self, event: &Event) -> bool {
        self.events += 1;
        event.sequence + 1 == self.events && self.enter(event.kind)
    }

    fn enter(&mut self, kind: Kind) -> bool {
        match kind {
            Kind::Region { region, size, .. } => self.regions.insert(region, size).is_none(),
            Kind::Release { region, size } => {
                self.blocks.values().all(|block| block.region != Some(region))
                    && self.regions.remove(&region) == Some(size)
            }
            Kind::Alloc { buffer, size, reserved, align, region, offset, role, .. } => {
                let padded = size.next_multiple_of(MIRRORED_ALIGN);
                let dedicated = padded + align.bytes().saturating_sub(MIRRORED_ALIGN);
                let needed = if reserved == dedicated { reserved } else { padded.min(reserved) };
                let bytes = self.extent(region, offset, reserved);
                let fits = self.has_room(buffer, region, &bytes);
                let new = !self.numbers.contains(&buffer);
                self.numbers.push(buffer);
                self.blocks.insert(
                    buffer,
                    Block { region, bytes, size: reserved, needed, pending: false },
                );
                self.allocations += u64::from(role == Role::User);
                fits && new
            }
            Kind::Evict { buffer, bytes } => self.blocks.get_mut(&buffer).is_some_and(|block| {
                let held = std::mem::take(&mut block.bytes);
                block.size = block.needed;
                block.region.take().is_some() && held.end - held.start == bytes
            }),
            Kind::Move { buffer, region, offset } => {
                let region = Some(region);
                let bytes = self.extent(region, offset, self.blocks[&buffer].size);
                let fits = self.has_room(buffer, region, &bytes);
                self.blocks
                    .entry(buffer)
                    .and_modify(|block| (block.region, block.bytes) = (region, bytes));
                fits
            }
            Kind::Free { buffer, pending: true } => self
                .blocks
                .get_mut(&buffer)
                .is_some_and(|block| !std::mem::replace(&mut block.pending, true)),
            Kind::Free { buffer, .. } => self.blocks.remove(&buffer).is_some_and(|b| !b.pending),
            Kind::Retire { buffer } => self.blocks.remove(&buffer).is_some_and(|b| b.pending),
            Kind::Transfer { buffer, to, bytes } => {
                *(if to == Side::Host { &mut self.to_host } else { &mut self.to_device }) += bytes;
                self.is_live(buffer)
            }
            Kind::Cache { buffer, .. } | Kind::Label { buffer, .. } => self.is_live(buffer),
            _ => true,
        }
    }

    /// A buffer with a region to itself reserves the padding before its start too.
    fn extent(&self, region: Option<u16>, offset: u64, reserved: u64) -> Range<u64> {
        let is_alone = region.and_then(|region| self.regions.get(&region)) == Some(&reserved);
        if is_alone && offset < reserved { 0..reserved } else { offset..offset + reserved }
    }

    fn has_room(&self, buffer: u64, region: Option<u16>, bytes: &Range<u64>) -> bool {
        let mut others =
            self.blocks.iter().filter(|(id, old)| **id != buffer && old.region == region);
        (bytes.is_empty() || self.regions[&region.unwrap()] >= bytes.end)
            && others
                .all(|(_, old)| old.bytes.start.max(bytes.start) >= old.bytes.end.min(bytes.end))
    }

    fn is_live(&self, buffer: u64) -> bool {
        self.blocks.get(&buffer).is_some_and(|block| !block.pending)
    }

    /// The bytes that are used, pending and reserved.
    pub fn bytes(&self) -> [u64; 3] {
        let held = |pending| {
            let blocks = self.blocks.values().filter(|block| block.pending == pending);
            blocks.map(|block| block.bytes.end - block.bytes.start).sum::<u64>()
        };
        [held(false), held(true), self.regions.values().sum()]
    }

    pub fn assert_holds_what(&self, stats: Stats) {
        assert_eq!(self.bytes(), bytes_in(stats));
    }
}

/// The bytes of both budgets that are used, pending and reserved.
pub fn bytes_in(Stats { device, host, .. }: Stats) -> [u64; 3] {
    [device.used + host.used, device.pending + host.pending, device.reserved + host.reserved]
}
