//! Compaction, eviction, learning and the pressure handler, on the simulator.

mod compaction;
mod eviction;
mod handler;
mod learning;

use hetmem::sim::{Profile, Sim};
use hetmem::{Buffer, Config, Error, Memory, Moves, Options, Queue, Result};

const KIB: usize = 1 << 10;
const MOVABLE: Options = Options::plain().movable();

/// A memory of one region on a simulator, which must have seen no misuse by the end of the test.
struct Rig {
    sim: Sim,
    memory: Memory,
    queue: Queue,
}

/// A buffer, and what it should hold.
struct Known {
    buffer: Buffer<u8>,
    bytes: Vec<u8>,
}

impl Rig {
    fn new(profile: Profile, budget: usize) -> Self {
        Self::on(Sim::new(profile, budget as u64), budget)
    }

    fn on(sim: Sim, budget: usize) -> Self {
        Self::with(sim, Config::new().budget(budget as u64).region_size(budget as u64))
    }

    fn with(sim: Sim, config: Config) -> Self {
        let memory = Memory::with_config(sim.clone(), config);
        Self { queue: memory.queue().unwrap(), memory, sim }
    }

    /// A movable buffer of noise that the host has written.
    fn noise(&self, len: usize) -> Result<Known> {
        self.noise_with(len, MOVABLE)
    }

    fn noise_with(&self, len: usize, options: Options) -> Result<Known> {
        let mut bytes = vec![0; len];
        fastrand::Rng::with_seed(self.memory.stats().allocations).fill(&mut bytes);
        let mut buffer = self.memory.alloc_with(len, options)?;
        buffer.overwrite(..)?.copy_from_slice(&bytes);
        Ok(Known { buffer, bytes })
    }

    /// The same, after a kernel has changed it.
    fn worked(&self, len: usize) -> Result<Known> {
        let mut known = self.noise(len)?;
        self.change(&mut known)?;
        Ok(known)
    }

    fn change(&self, known: &mut Known) -> Result<()> {
        let step =
            |bytes: &mut [u8]| bytes.iter_mut().for_each(|byte| *byte = byte.wrapping_mul(5) ^ 7);
        let guard = known.buffer.device_mut(.., &self.queue)?;
        self.sim.launch(&[&guard], move |args| step(args.output(0)))?;
        step(&mut known.bytes);
        Ok(())
    }

    /// Has a kernel compare a buffer with what it should hold. A difference is a misuse.
    fn look_at(&self, known: &Known) -> Result<()> {
        let (guard, bytes) = (known.buffer.device(.., &self.queue)?, known.bytes.clone());
        self.sim.launch(&[&guard], move |args| assert!(args.input::<u8>(0) == bytes))?;
        Ok(())
    }

    #[track_caller]
    fn verify<'a>(&self, all: impl IntoIterator<Item = &'a Known>) {
        for known in all {
            assert!(*known.buffer.read(..).unwrap() == known.bytes, "on the host");
            self.look_at(known).unwrap();
        }
        self.memory.finish().wait().unwrap();
        assert_eq!(self.memory.validate(), Ok(()));
        assert_eq!(self.sim.misuses(), []);
    }

    fn moves(&self) -> Moves {
        self.memory.stats().moves
    }
}

impl Known {
    fn address(&self) -> Option<u64> {
        self.buffer.info().unwrap().address
    }

    fn is_evicted(&self) -> bool {
        self.buffer.info().unwrap().evicted
    }
}

#[track_caller]
fn assert_no_room<T>(result: Result<T>) {
    let result = result.map(drop);
    assert!(matches!(result, Err(Error::OutOfMemory(_))), "{result:?}");
}
