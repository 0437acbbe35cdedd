//! A simulated memory with random settings, and all that does not depend on the element type.

use std::sync::mpsc;
use std::task::Poll;

use fastrand::Rng;
use hetmem::backend::{Backend, FaultKind};
use hetmem::sim::{Profile, Sim};
use hetmem::{
    Align, Config, Error, Flags, Growable, Intent, Manager, Memory, Operation, Options, Pending,
    Queue, Result, StdLock, View, ViewMut,
};

use crate::Dice;
use crate::wording::check_message;

pub struct World<'a> {
    pub dice: Dice<'a>,
    data: Rng,
    pub memory: Memory,
    pub queue: Queue,
    sim: Sim,
    /// Whether operations may fail, or be dropped before their end.
    hostile: bool,
    pub finished: usize,
    pub stopped: usize,
}

impl<'a> World<'a> {
    pub fn new(profile: Profile, hostile: bool, mut dice: Dice<'a>) -> Self {
        let seed = dice.within(0..=u16::MAX).into();
        let sim = Sim::new(profile, seed);
        let device = sim.device().with_copy_engine(dice.pick(&[1, 4, 128]));
        let mut sim = sim.clone().with_limits_of(device);
        let copying_slices =
            |sim: Sim| sim.clone().with_limits_of(sim.device().with_slice_copies());
        for setting in [Sim::lazy, Sim::without_ordering, Sim::without_copy_engine, copying_slices]
        {
            if dice.one_in(5) {
                sim = setting(sim);
            }
        }
        let config = Config::new()
            .region_size(64 << 10)
            .granule(Align::at_least(dice.pick(&[1, 16, 256])))
            .staging_chunk(dice.pick(&[1 << 20, 1000, 50, 7]));
        let memory = match dice.one_in(2) {
            true => Memory::with_config(sim.clone(), config),
            false => Manager::<_, StdLock, Growable<2>>::new(sim.clone(), config).into(),
        };
        let queue = memory.queue().unwrap();
        Self {
            dice,
            data: Rng::with_seed(seed),
            memory,
            queue,
            sim,
            hostile,
            finished: 0,
            stopped: 0,
        }
    }

    pub fn options(&mut self) -> Options {
        let others = [Intent::Pinned, Intent::Unified, Intent::DeviceOnly];
        let options =
            Options::new(others.get(self.dice.below(7)).copied().unwrap_or(Intent::Plain));
        if self.dice.one_in(5) { options.prefer(Flags::MOVABLE) } else { options }
    }

    pub fn noise(&mut self, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        self.data.fill(&mut bytes);
        bytes
    }

    /// Has the host, the device, both or neither write a new buffer, and returns its contents.
    pub fn scribble(&mut self, mut bytes: ViewMut<'_, u8>) -> Vec<u8> {
        let (len, has_slices) = (bytes.len(), bytes.info().unwrap().intent != Intent::DeviceOnly);
        let mut model = vec![0; len];
        for turn in 0..self.dice.below(5) {
            let (a, b) = (self.dice.within(0..=len), self.dice.within(0..=len));
            let range = if turn == 0 && !self.dice.one_in(4) { 0..len } else { a.min(b)..a.max(b) };
            let noise = self.noise(range.len());
            model[range.clone()].copy_from_slice(&noise);
            let mut part = bytes.slice_mut(range).unwrap();
            if has_slices && self.dice.one_in(2) {
                part.overwrite(..).unwrap().copy_from_slice(&noise);
            } else {
                let guard = part.device_overwrite(.., &self.queue).unwrap();
                self.sim
                    .launch(&[&guard], move |args| args.output(0).copy_from_slice(&noise))
                    .unwrap();
            }
            if self.dice.one_in(6) {
                part.synchronize().wait().unwrap();
            }
        }
        model
    }

    /// What the host and a kernel both see.
    pub fn contents(&mut self, bytes: View<'_, u8>) -> Vec<u8> {
        let first = self.dice.one_in(2).then(|| bytes.to_vec().unwrap());
        let (sender, receiver) = mpsc::channel();
        let guard = bytes.device(.., &self.queue).unwrap();
        self.sim
            .launch(&[&guard], move |args| sender.send(args.input::<u8>(0).to_vec()).unwrap())
            .unwrap();
        drop(guard);
        self.queue.finish().wait().unwrap();
        self.sim.drain();
        let on_host = first.unwrap_or_else(|| bytes.to_vec().unwrap());
        assert!(receiver.try_recv().unwrap() == on_host, "the sides disagree");
        on_host
    }

    /// Makes a call, in which a driver call may fail.
    pub fn call<R>(&mut self, call: impl FnOnce(&Queue) -> Result<R>) -> Option<R> {
        let doomed = self.doom();
        let result = call(&self.queue);
        self.judge(doomed, result.as_ref().map(drop).map_err(|error| *error));
        result.ok()
    }

    /// Waits for an operation or polls it. It gives nothing if it was made to stop early.
    pub fn drive<O: Operation>(&mut self, mut pending: Pending<O>) -> Option<O::Output> {
        if self.dice.one_in(2) {
            return self.call(|_| pending.wait());
        }
        let (mut output, mut poll) = (None, || pending.poll());
        self.poll(&mut || poll().map_ok(|value| output = Some(value)));
        output
    }

    fn poll(&mut self, poll: &mut dyn FnMut() -> Poll<Result<()>>) {
        let (doomed, impatient) = (self.doom(), self.hostile && self.dice.one_in(3));
        for _ in 0..if impatient { self.dice.within(1..=19) } else { 10_000_000 } {
            if let Poll::Ready(result) = poll() {
                return self.judge(doomed, result);
            }
        }
        assert!(impatient, "polling made no progress");
        self.sim.fail_call(0, FaultKind::Failed);
        self.stopped += 1;
    }

    fn doom(&mut self) -> bool {
        let doomed = self.hostile && !self.dice.one_in(4);
        if doomed {
            let within = 1 << self.dice.within(1..=5);
            self.sim.fail_call(self.dice.within(1..=within), FaultKind::Failed);
        }
        doomed
    }

    fn judge(&mut self, doomed: bool, result: Result<()>) {
        self.sim.fail_call(0, FaultKind::Failed);
        match result {
            Ok(()) => self.finished += 1,
            Err(error @ Error::Backend(fault)) if doomed && fault.kind == FaultKind::Failed => {
                check_message(error);
                self.stopped += 1;
            }
            Err(error) => panic!("{error}"),
        }
    }

    /// Expects no misuse and no leak, once every buffer has been dropped.
    pub fn audit(&self) {
        self.memory.validate().unwrap();
        self.memory.finish().wait().unwrap();
        self.memory.trim().unwrap();
        assert_eq!(self.sim.misuses(), []);
        assert_eq!(self.sim.counters().live_regions, 0);
    }
}
