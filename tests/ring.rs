//! Circular DMA against the simulator's cache.
#![allow(unsafe_code)]

use std::sync::{Arc, Mutex};

use hetmem::backend::{Place, QueueId};
use hetmem::sim::{Access, Profile, Sim};
use hetmem::{Contents, Error, Memory, ReceiveRing, Result, TransmitRing};

const LEN: usize = 100;

/// A DMA engine that goes round a ring of `u16`s, one element at a time.
struct Engine {
    sim: Sim,
    queue: QueueId,
    ring: Place,
    position: u64,
}

impl Engine {
    fn step(
        &mut self,
        access: Access,
        kernel: impl FnOnce(&mut hetmem::sim::KernelArgs<'_>) + Send + 'static,
    ) {
        let element = self.ring.at(self.position % LEN as u64 * 2);
        // SAFETY: the ring is open on the queue, and the host is not in it until this is drained.
        unsafe {
            self.sim.launch_raw(self.queue, &[(element.address.unwrap(), 2, access)], kernel)
        }
        .unwrap();
        self.sim.drain();
        self.position += 1;
    }

    /// Stores each position's own number.
    fn sample(&mut self, count: usize) -> u64 {
        for _ in 0..count {
            let value = self.position as u16;
            self.step(Access::Write, move |args| args.output::<u16>(0)[0] = value);
        }
        self.position
    }

    fn play(&mut self, count: usize) -> Vec<u16> {
        let played = Arc::new(Mutex::new(Vec::new()));
        for _ in 0..count {
            let played = Arc::clone(&played);
            self.step(Access::Read, move |args| {
                played.lock().unwrap().push(args.input::<u16>(0)[0])
            });
        }
        played.lock().unwrap().clone()
    }
}

fn devices() -> impl Iterator<Item = (Sim, Memory, fastrand::Rng)> {
    [Profile::Noncoherent, Profile::Coherent].into_iter().flat_map(|profile| {
        (0..4).map(move |seed| {
            let sim = Sim::new(profile, seed);
            (sim.clone(), Memory::new(sim), fastrand::Rng::with_seed(seed))
        })
    })
}

#[test]
fn a_receiver_sees_every_sample_once_and_is_told_of_those_it_lost() -> Result<()> {
    for (sim, memory, mut rng) in devices() {
        let queue = memory.queue()?;
        let mut ring = ReceiveRing::new(memory.alloc::<u16>(LEN)?, &queue)?;
        let mut adc =
            Engine { sim: sim.clone(), queue: queue.id(), ring: ring.place(), position: 0 };
        let (mut seen, mut out) = (0, [0; 70]);
        while seen < 1000 {
            let position = adc.sample(rng.usize(..LEN - (adc.position - seen) as usize));
            let count = ring.read(&mut out[..rng.usize(..70)], || position)?;
            assert!(out[..count].iter().copied().eq(seen as u16..seen as u16 + count as u16));
            seen += count as u64;
        }

        // The device laps the host between the two looks at its position.
        let mut bursts = [0, LEN].into_iter();
        let lapped = ring.read(&mut out, || adc.sample(bursts.next().unwrap()));
        assert_eq!(lapped, Err(Error::Overrun { lost: adc.position - seen }));
        let position = adc.sample(2);
        // The index has wrapped, and the lap has not been counted yet.
        assert_eq!(ring.read(&mut out, || position - LEN as u64)?, 2);
        assert_eq!(ring.read(&mut out, || position)?, 0);
        assert_eq!(out[..2], [position as u16 - 2, position as u16 - 1]);
        assert_eq!(ring.release().get((position as usize - 1) % LEN)?, position as u16 - 1);
        assert_eq!(sim.misuses(), []);
    }
    Ok(())
}

#[test]
fn a_transmitter_plays_every_element_once_and_recovers_from_running_dry() -> Result<()> {
    for (sim, memory, mut rng) in devices() {
        let queue = memory.queue()?;
        let mut ring = TransmitRing::new(memory.alloc::<u16>(LEN)?, &queue)?;
        let mut dac =
            Engine { sim: sim.clone(), queue: queue.id(), ring: ring.place(), position: 0 };
        let tune: Vec<u16> = (1..1000).collect();
        let (mut written, mut played) = (0, Vec::new());
        while played.len() < tune.len() {
            written +=
                ring.write(&tune[written..rng.usize(written..=tune.len())], || dac.position)?;
            assert!(written - played.len() <= LEN);
            played.extend(dac.play(rng.usize(..=written - played.len())));
        }
        assert!(played == tune);

        dac.play(3);
        assert_eq!(ring.write(&[7], || dac.position), Err(Error::Underrun { missed: 53 }));
        assert_eq!(ring.write(&[7], || dac.position)?, 1);
        assert_eq!(dac.play(51)[50], 7);
        assert_eq!(sim.misuses(), []);
    }
    Ok(())
}

#[test]
fn memory_that_dma_cannot_address_is_refused_and_returned() -> Result<()> {
    let memory = Memory::new(Sim::new(Profile::Discrete, 0));
    let queue = memory.queue()?;
    let mirrored = memory.alloc::<u8>(8)?.into_dma_target(Contents::Keep, &queue).unwrap_err();
    assert!(matches!(mirrored.error, Error::Invalid(_)) && mirrored.value.len() == 8);
    assert!(ReceiveRing::new(memory.alloc::<u8>(0)?, &queue).is_err());
    Ok(())
}
