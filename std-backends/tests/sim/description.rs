//! Profiles, settings, fresh memory and counters.

use hetmem_backends::Selector;
use hetmem_core::Config;
use hetmem_core::backend::Device;

use super::*;

#[test]
fn a_selector_opens_each_profile_by_its_name() {
    for profile in Profile::all() {
        let selector: Selector = format!("sim:{profile}").parse().unwrap();
        let memory = selector.open(Config::new()).unwrap();
        assert_eq!(memory.backend_as::<Sim>().unwrap().profile(), profile);
    }
    let error = "sim:gpu".parse::<Selector>().unwrap_err().to_string();
    assert!(error.contains("sim:gpu") && error.contains("sim:noncoherent"));
}

#[test]
fn every_profile_serves_every_intent() {
    use Intent::*;
    for profile in Profile::all() {
        let sim = Sim::new(profile, 0);
        for intent in [Plain, Pinned, Unified, DeviceOnly] {
            assert!(sim.heaps().iter().any(|heap| heap.serves(intent)));
        }
    }
}

#[test]
fn regions_are_aligned_as_promised_and_start_as_junk() {
    for sim in Profile::all().flat_map(seeds) {
        for heap in sim.heaps() {
            let place = region(&sim, heap.name, 4096);
            let address = place.address.unwrap();
            assert!(heap.align.divides(address));
            assert_eq!(place.host.is_none(), heap.sharing == Sharing::Mirrored);
            if let Some(host) = place.host.map(|host| host.addr().get() as u64) {
                assert!(host != address && (host ^ address).trailing_zeros() >= 21);
                assert!(peek(place, 4096).chunks(32).all(|line| line != [0; 32]));
            }
        }
    }
}

#[test]
fn device_memory_is_stable_junk_however_far_in() {
    let sim = Sim::new(Profile::Discrete, 1);
    let far = region(&sim, "device", 8 * GIB).at(8 * GIB - 64);
    let host = region(&sim, "pinned", 128);
    copy(&sim, A, host, far, 64);
    copy(&sim, A, host.at(64), far, 64);
    sync(&sim, A);
    assert_ne!(peek(host, 64), [0; 64]);
    assert_eq!(peek(host, 64), peek(host.at(64), 64));
}

#[test]
fn regions_may_exceed_the_machines_memory() {
    let size = 256 * GIB;
    let sim = Sim::new(Profile::Noncoherent, 1).with_capacity(size);
    let last = region(&sim, "cached", size).at(size - 32);
    fill(&sim, A, last, 32, 7);
    sync(&sim, A);
    invalidate(&sim, last, 32);
    assert_eq!(peek(last, 32), [7; 32]);
}

#[test]
fn budgets_are_separate_only_on_a_discrete_device() {
    let jetson = Sim::new(Profile::Jetson, 0);
    assert!(jetson.heaps().iter().all(|h| h.budget == Budget::Device));
    let device = region(&jetson, "device", 5 * GIB);
    assert_eq!(jetson.free_bytes(), Some(3 * GIB / 2));
    let refused = try_region(&jetson, "pinned", 5 * GIB);
    assert_eq!(kind(refused), FaultKind::OutOfMemory);
    unsafe { jetson.release(device, 5 * GIB) };
    region(&jetson, "pinned", 5 * GIB);

    let discrete = Sim::new(Profile::Discrete, 0)
        .with_limits_of(Device::new("", "", 8 * GIB).with_host_capacity(6 * GIB));
    region(&discrete, "device", 5 * GIB);
    region(&discrete, "pinned", 5 * GIB);
    for size in [2 * GIB, u64::MAX] {
        let refused = try_region(&discrete, "write-combined", size);
        assert_eq!(kind(refused), FaultKind::OutOfMemory);
    }
}

#[test]
fn settings_take_effect() {
    let sim = Sim::new(Profile::Noncoherent, 0)
        .with_largest_region(1024)
        .with_align(Align::at_least(128))
        .without_copy_engine()
        .without_ordering();
    let place = region(&sim, "cached", 1024);
    assert_eq!(sim.free_bytes(), Some(8 * GIB - 1024));
    assert!(!sim.device().has_copy_engine());
    let unsupported = FaultKind::Unsupported;
    assert_eq!(kind(unsafe { sim.fill(A, place, 4, &[0]) }), unsupported);
    assert_eq!(kind(sim.order(A, mark(&sim, B))), unsupported);
    assert!(try_region(&sim, "cached", 1025).is_err());
    assert!(unsafe { sim.clean(place, 32) }.is_err());
    assert_eq!(rules(&sim), [Rule::OutOfRange, Rule::Misaligned]);

    let other = Device::new("", "", GIB).with_copy_engine(100).with_slice_copies();
    let sim = Sim::new(Profile::Discrete, 0).with_limits_of(other).without_copy_engine();
    let device = sim.device();
    assert_eq!((device.capacity, device.fill_pattern, device.copies_slices), (GIB, 64, true));
    let sim = Sim::new(Profile::Coherent, 0).with_limits_of(Device::new("", "", GIB));
    assert!(!sim.device().has_copy_engine());
}

#[test]
fn counters_are_exact() {
    let sim = Sim::new(Profile::Discrete, 3);
    mirrored_round_trip(&sim);
    let c = sim.counters();
    assert_eq!((c.allocations, c.releases, c.copies), (2, 2, 2));
    assert_eq!((c.records, c.waits, c.kernels, c.calls), (3, 1, 1, 13));
    assert_eq!((c.bytes_to_device, c.bytes_to_host), (512, 512));
    assert_eq!((c.live_regions, c.live_bytes, c.peak_bytes), (0, 0, 1024));
    assert_eq!((c.largest_request, c.bytes_on_device), (512, 0));
}

#[test]
fn a_seed_repeats_exactly() {
    let run = |seed| {
        let sim = Sim::new(Profile::Noncoherent, seed);
        unsafe { sim.omit(Omit::Clean) };
        (maintained_round_trip(&sim), sim.misuses(), sim.counters())
    };
    assert_eq!(run(5), run(5));
    assert_ne!(run(5).0, run(6).0);
}
