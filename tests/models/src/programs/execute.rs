//! Runs a program on two simulated memories, and checks them after every step.

use hetmem::backend::FaultKind;
use hetmem::sim::Sim;
use hetmem::{
    Align, Buffer, Config, Error, Fixed, Growable, Handle, Intent, Manager, Memory, Movable,
    NoLock, Options, Queue, Sharing, Side, StdLock, Storage,
};

use super::acts::{Source, Stage};
use super::imports::{hand_back, pin};
use super::judge::{Judge, Tally};
use super::model::{Allocation, Byte, Spot};
use super::ops::{Drive, Op, Setup, Tables};

const QUEUES: usize = 3;
const MOST_BUFFERS: usize = 6;

/// Unwinds at the first difference from the model.
pub fn execute(setup: Setup, ops: &[Op]) -> Tally {
    let sims = setup.profiles.map(|profile| {
        let mut sim = Sim::new(profile, setup.seed).with_fill_pattern(setup.fill_pattern);
        if !setup.copy_engine {
            sim = sim.without_copy_engine();
        }
        if !setup.ordering {
            sim = sim.without_ordering();
        }
        if !setup.imports {
            sim = sim.without_imports();
        }
        if setup.lazy { sim.lazy() } else { sim }
    });
    let mut config = Config::new()
        .granule(Align::at_least(setup.granule))
        .staging_chunk(setup.staging_chunk)
        .region_size(setup.region_size);
    if let Some(budget) = setup.budget {
        config = config.budget(budget).host_budget(if setup.pressed { 16384 } else { budget });
    }

    let mut judge = Judge::new(setup, sims.clone());
    match setup.tables {
        Tables::TwoRanges => World::run(shared::<Growable<2>>(&sims, config), &mut judge, ops),
        Tables::FourRanges => World::run(shared::<Growable<4>>(&sims, config), &mut judge, ops),
        Tables::Roomy => World::run(shared::<Growable>(&sims, config), &mut judge, ops),
        Tables::Fixed if setup.pressed => {
            World::run(shared::<Movable<Fixed<16, 6, 3, 5>, 8>>(&sims, config), &mut judge, ops)
        }
        Tables::Fixed => {
            let managers =
                sims.clone().map(|sim| Manager::<_, NoLock, Fixed<12, 6, 3, 4>>::new(sim, config));
            World::run(managers.each_ref(), &mut judge, ops);
        }
    }

    judge.hear_kernels();
    for (index, sim) in sims.iter().enumerate() {
        ensure!(sim.misuses().is_empty(), "{}", sim.misuses()[0]);
        let leaked = sim.counters().live_regions + sim.counters().live_imports;
        ensure!(leaked == 0 || (index == 0 && judge.may_be_lost), "{leaked} regions leaked");
    }
    judge.tally
}

fn shared<S: Storage>(sims: &[Sim; 2], config: Config) -> [Memory; 2] {
    sims.clone().map(|sim| Manager::<_, StdLock, S>::new(sim, config).into())
}

struct World<'a, H: Handle> {
    memories: [H; 2],
    queues: [Vec<Queue<H>>; 2],
    buffers: Vec<(Buffer<u8, H>, Spot)>,
    judge: &'a mut Judge,
}

impl<'a, H: Handle> World<'a, H> {
    fn run(memories: [H; 2], judge: &'a mut Judge, ops: &[Op]) {
        let queues = memories
            .each_ref()
            .map(|memory| (0..QUEUES).map(|_| memory.queue().unwrap()).collect());
        let mut world = Self { memories, queues, buffers: Vec::new(), judge };
        world.judge.inject_failures(true);
        for op in ops {
            (world.judge.memory, world.judge.crowded) = (0, false);
            world.step(op);
            world.check();
        }
        world.judge.inject_failures(false);
        world.read_everything();
        world.check();
        world.free_everything();
    }

    fn step(&mut self, op: &Op) {
        match *op {
            Op::Alloc {
                second_memory,
                len,
                intent,
                zeroed,
                movable,
                align_log2,
                on_queue,
                drive,
            } => {
                if self.buffers.len() >= MOST_BUFFERS {
                    self.buffers.remove(0);
                }
                self.judge.memory = usize::from(second_memory);
                let align = Align::at_least(1 << (align_log2 % 12));
                let options =
                    if movable { Options::new(intent).movable() } else { Options::new(intent) };
                self.alloc(usize::from(len), options, zeroed, align, on_queue, drive);
            }
            Op::Pin { len, skew } => {
                if self.buffers.len() >= MOST_BUFFERS {
                    self.buffers.remove(0);
                }
                let pinned = pin(self.judge, &self.memories[0], len.into(), skew.into());
                self.buffers.extend(pinned);
            }
            Op::HandBack(index) => {
                let imported: Vec<_> = (0..self.buffers.len())
                    .filter(|&at| self.judge.of(self.buffers[at].1).imported_at.is_some())
                    .collect();
                if let Some(&at) = imported.get(usize::from(index) % imported.len().max(1)) {
                    let (buffer, spot) = self.buffers.remove(at);
                    self.buffers.extend(hand_back(self.judge, buffer, spot));
                }
            }
            Op::Free(index) if self.buffers.len() > 1 => {
                self.buffers.remove(usize::from(index) % self.buffers.len());
            }
            Op::Free(_) => {}
            Op::ReopenQueue(index) => {
                if let Some(queue) = self.judge.accept(self.memories[0].queue()) {
                    self.queues[0][usize::from(index) % QUEUES] = queue;
                }
            }
            Op::Finish(drive) => _ = self.judge.drive(self.memories[0].finish(), drive),
            Op::Trim => _ = self.judge.accept(self.memories[0].trim()),
            Op::Compact(bytes, drive) => {
                _ = self.judge.drive(self.memories[0].compact(bytes.into()), drive)
            }
            Op::Expect => {
                let ours = self
                    .buffers
                    .iter()
                    .filter(|(_, spot)| self.judge.allocations[spot.allocation].memory == 0);
                let order: Vec<_> = ours.map(|(buffer, _)| buffer.id()).take(7).collect();
                ensure!(self.memories[0].expect_order(&order).is_ok(), "an order was refused");
            }
            Op::Lose(calls) => {
                self.judge.may_be_lost = true;
                self.judge.sims[0].fail_call(u64::from(calls), FaultKind::Lost);
            }
            Op::SplitOff(index, _)
            | Op::Join(index)
            | Op::ReleaseHostHalf(index, _)
            | Op::Use(index, _) => {
                if !self.buffers.is_empty() {
                    let index = usize::from(index) % self.buffers.len();
                    let (mut buffer, mut spot) = self.buffers.remove(index);
                    self.judge.focus(spot);
                    self.step_on(&mut buffer, &mut spot, op);
                    self.buffers.insert(index.min(self.buffers.len()), (buffer, spot));
                }
            }
        }
    }

    fn step_on(&mut self, buffer: &mut Buffer<u8, H>, spot: &mut Spot, op: &Op) {
        let mut stage = Stage { queues: &self.queues[self.judge.memory], judge: self.judge };
        match *op {
            Op::SplitOff(_, at) => {
                let mid = at.within(spot.len);
                if let Some(part) = stage.judge_split(*spot, mid, buffer.split_off(mid)) {
                    self.buffers.push((part, spot.part(&(mid..spot.len))));
                    spot.len = mid;
                }
            }
            Op::Join(_) => {
                let follows = |next: &Spot| {
                    next.allocation == spot.allocation && next.start == spot.range().end
                };
                if let Some(index) = self.buffers.iter().position(|(_, next)| follows(next)) {
                    let (part, next) = self.buffers.remove(index);
                    ensure!(buffer.join(part).is_ok(), "neighbouring parts did not join");
                    spot.len += next.len;
                }
            }
            Op::ReleaseHostHalf(_, drive) => {
                let whole = spot.len == self.judge.of(*spot).bytes.len();
                if whole && self.judge.drive(buffer.release_host_half(), drive).is_some() {
                    let kept = buffer.info().is_ok_and(|info| info.has_host_half);
                    ensure!(!kept, "the host half was not released");
                }
                self.judge.of(*spot).set_stale(&spot.range(), Side::Host, true);
            }
            Op::Use(_, ref act) => {
                let sources: Vec<_> = self
                    .buffers
                    .iter()
                    .map(|(buffer, spot)| Source { view: buffer.view(), spot: *spot })
                    .collect();
                stage.act(&mut buffer.view_mut(), *spot, &sources, act);
            }
            _ => unreachable!("{op:?} names no buffer"),
        }
    }

    fn alloc(
        &mut self,
        len: usize,
        options: Options,
        zeroed: bool,
        align: Align,
        on_queue: Option<u8>,
        drive: Drive,
    ) {
        let judge = &mut *self.judge;
        let (memory, queues) = (&self.memories[judge.memory], &self.queues[judge.memory]);
        let options = options.align(align);
        let options = if zeroed { options } else { options.unspecified() };
        let buffer = match on_queue {
            Some(queue) => {
                judge.accept(memory.alloc_on(&queues[usize::from(queue) % QUEUES], len, options))
            }
            None => judge.drive(memory.request::<u8>(len, options), drive),
        };
        let Some(buffer) = buffer else { return };
        let Some(info) = judge.accept(buffer.info()) else {
            return;
        };
        ensure!(
            info.address.is_none_or(|address| align.divides(address)),
            "the buffer is misaligned"
        );

        let granule = info.granule.bytes() as usize;
        // Zeros are never transferred, but they do pass through a cache.
        let stale = !zeroed || info.sharing == Sharing::Maintained;
        let spot = Spot { allocation: judge.allocations.len(), start: 0, len };
        judge.allocations.push(Allocation {
            bytes: if zeroed { vec![Byte::Is(0); len] } else { judge.unknowns.any(len) },
            memory: judge.memory,
            sharing: info.sharing,
            granule,
            device_only: info.intent == Intent::DeviceOnly,
            imported_at: None,
            skew: 0,
            forgotten: false,
            stale: vec![[stale; 2]; len.div_ceil(granule)],
        });
        self.buffers.push((buffer, spot));
    }

    fn check(&mut self) {
        self.judge.hear_kernels();
        for (memory, sim) in self.memories.iter().zip(&self.judge.sims) {
            ensure!(sim.misuses().is_empty(), "{}", sim.misuses()[0]);
            if let Err(error) = memory.validate() {
                fail!("{error}");
            }
            let stats = memory.stats();
            for usage in [stats.device, stats.host] {
                ensure!(
                    usage.used + usage.pending + usage.free == usage.reserved,
                    "{usage:?} does not add up"
                );
                ensure!(usage.reserved <= usage.total, "{usage:?} is over its budget");
            }
            let (reserved, live) =
                (stats.device.reserved + stats.host.reserved, sim.counters().live_bytes);
            ensure!(
                reserved == live,
                "{reserved} B are reserved, and the device has given {live} B"
            );
        }
    }

    fn read_everything(&mut self) {
        // Each is freed once it is read, which makes room to read the next.
        while let Some((buffer, spot)) = self.buffers.pop() {
            self.judge.focus(spot);
            if let Some(seen) = self.judge.accept(buffer.to_vec()) {
                self.judge.observe("the final contents", spot, &seen);
            }
        }
    }

    fn free_everything(self) {
        drop(self.queues);
        for memory in &self.memories {
            match memory.finish().wait().and_then(|()| memory.trim()) {
                Err(Error::Backend(fault))
                    if fault.kind == FaultKind::Lost && self.judge.may_be_lost =>
                {
                    continue;
                }
                Err(error) => fail!("finishing failed: {error}"),
                Ok(_) => {}
            }
            let stats = memory.stats();
            self.judge.tally.moves += stats.moves.relocations + stats.moves.evictions;
            ensure!(stats.allocations == stats.frees, "a buffer was never freed");
            ensure!(
                stats.device.reserved + stats.host.reserved == 0,
                "memory is still held: {stats:?}"
            );
        }
    }
}
