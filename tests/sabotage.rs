//! The simulator bites: one ordinary program gives wrong bytes when any step is left out.
#![allow(unsafe_code)]

use hetmem::sim::{Omit, Profile, Sim};
use hetmem::{Memory, Result};

const LEN: u32 = 1024;
const ROUNDS: u32 = 8;
const SEEDS: u64 = 40;

/// Frames go from the host through a kernel on each of two queues, and back. Says whether every
/// one came out right. No slice is alive during a call on the simulator.
fn frames_are_right(sim: &Sim) -> Result<bool> {
    let memory = Memory::new(sim.clone());
    let (first, second) = (memory.queue()?, memory.queue()?);
    let mut input = memory.alloc::<u32>(LEN as usize)?;
    let mut tripled = memory.alloc::<u32>(LEN as usize)?;
    let mut output = memory.alloc::<u32>(LEN as usize)?;
    let map = |change: fn(u32) -> u32| {
        move |args: &mut hetmem::sim::KernelArgs<'_>| {
            let (from, to) = (args.input::<u32>(0), args.output::<u32>(1));
            to.iter_mut().zip(from).for_each(|(to, from)| *to = change(*from));
        }
    };

    let mut right = true;
    for round in 0..ROUNDS {
        let frame: Vec<u32> = (0..LEN).map(|index| round * LEN + index).collect();
        input.overwrite(..)?.copy_from_slice(&frame);
        sim.launch(
            &[&input.device(.., &first)?, &tripled.device_overwrite(.., &first)?],
            map(|value| value.wrapping_mul(3)),
        )?;
        sim.launch(
            &[&tripled.device(.., &second)?, &output.device_overwrite(.., &second)?],
            map(|value| value.wrapping_add(1)),
        )?;
        let expected: Vec<u32> = frame.iter().map(|value| value * 3 + 1).collect();
        right &= *output.read(..)? == expected;
    }
    Ok(right)
}

fn assert_wrong_without(step: Omit, profiles: &[Profile]) -> Result<()> {
    for &profile in profiles {
        for seed in 0..SEEDS {
            let sim = Sim::new(profile, seed);
            // SAFETY: the program holds no slice while it calls the simulator.
            unsafe { sim.omit(step) };
            assert!(!frames_are_right(&sim)?, "{profile} with seed {seed} hid a missing {step:?}");
        }
    }
    Ok(())
}

#[test]
fn the_program_is_right_on_a_sound_simulator() -> Result<()> {
    for profile in Profile::all() {
        for seed in 0..SEEDS {
            let sim = Sim::new(profile, seed);
            assert!(frames_are_right(&sim)?, "{profile} with seed {seed}");
            assert_eq!(sim.misuses(), []);
        }
    }
    Ok(())
}

#[test]
fn a_missing_clean_gives_wrong_bytes() -> Result<()> {
    assert_wrong_without(Omit::Clean, &[Profile::Noncoherent])
}

#[test]
fn a_missing_invalidate_gives_wrong_bytes() -> Result<()> {
    assert_wrong_without(Omit::Invalidate, &[Profile::Noncoherent])
}

#[test]
fn a_missing_upload_gives_wrong_bytes() -> Result<()> {
    assert_wrong_without(Omit::Upload, &[Profile::Discrete])
}

#[test]
fn a_missing_download_gives_wrong_bytes() -> Result<()> {
    assert_wrong_without(Omit::Download, &[Profile::Discrete])
}

#[test]
fn a_missing_wait_gives_wrong_bytes() -> Result<()> {
    assert_wrong_without(Omit::Wait, &Vec::from_iter(Profile::all()))
}

#[test]
fn a_missing_ordering_gives_wrong_bytes() -> Result<()> {
    assert_wrong_without(Omit::Order, &Vec::from_iter(Profile::all()))
}
