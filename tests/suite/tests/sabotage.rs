//! The suite fails on a backend that leaves out a step.
#![allow(unsafe_code)]

use hetmem::Memory;
use hetmem::backend::Fault;
use hetmem::sim::{Omit, Profile, Sim};
use hetmem_suite::{Kernels, Status, assert_passes, checks};

#[test]
fn each_omission_shows_as_wrong_bytes() {
    for (profile, omission, name) in [
        (Profile::Noncoherent, Omit::Clean, "access::round_trip"),
        (Profile::Noncoherent, Omit::Invalidate, "access::round_trip"),
        (Profile::Discrete, Omit::Upload, "access::round_trip"),
        (Profile::Discrete, Omit::Download, "access::round_trip"),
        (Profile::Coherent, Omit::Wait, "access::round_trip"),
        (Profile::Coherent, Omit::Order, "queues::writes_follow_reads"),
    ] {
        let check = checks().iter().find(|check| check.name() == name).unwrap();
        let run = |seed| {
            check.run(|config| {
                let sim = Sim::new(profile, seed).lazy();
                // SAFETY: these checks use one thread, and hold no slice across a call.
                unsafe { sim.omit(omission) };
                Kernels::new(Memory::with_config(sim, config))
            })
        };
        // By luck, unordered queues may still run in order.
        let is_wrong_byte =
            |status| matches!(status, Status::Failed(why) if why.contains(", not 0x"));
        assert!((0..8).map(run).any(is_wrong_byte), "{omission:?}");
    }
}

#[test]
#[should_panic(expected = " more: opening is not supported by this device")]
fn a_failure_of_every_check_is_said_once() {
    assert_passes(|_| Err(Fault::unsupported("opening").into()));
}
