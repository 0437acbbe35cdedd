//! A warm memory allocates and frees buffers without the driver or the heap.

use hetmem::sim::{Profile, Sim};
use hetmem::{Buffer, Memory, Options};

#[test]
fn warm_allocation_and_drop_call_no_driver_and_allocate_nothing() {
    for profile in Profile::all() {
        let sim = Sim::new(profile, 0);
        let memory = Memory::new(sim.clone());
        let churn = |seed| {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut live: [Option<Buffer<f32>>; 32] = Default::default();
            for _ in 0..10_000 {
                let options =
                    [Options::plain(), Options::pinned(), Options::device_only()][rng.usize(..3)];
                live[rng.usize(..32)] =
                    Some(memory.alloc_with(rng.usize(..4096), options).unwrap());
            }
        };
        churn(1);

        let calls = sim.counters().calls;
        let heap = allocation_counter::measure(|| churn(2));
        assert_eq!((sim.counters().calls - calls, heap.count_total), (0, 0), "{profile}");
        assert_eq!(memory.stats().frees, 20_000);
    }
}
