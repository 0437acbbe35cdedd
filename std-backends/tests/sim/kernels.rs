//! Closures as kernels.

use super::*;

#[test]
fn arguments_are_typed_at_any_offset_and_may_be_empty() {
    let sim = Sim::new(Profile::Coherent, 0);
    let place = region(&sim, "shared", 64);
    poke(place.at(1), bytemuck::cast_slice(&[3u64, 4]));
    let args = [
        (place.at(1), 16, Read),
        (place.at(21), 8, Write),
        (place.at(31), 8, Write),
        (Place::new(9, 99), 0, Write),
    ];
    launch(&sim, A, &args, |args| {
        let input = args.input::<u64>(0);
        let (sum, product) = (args.output::<u64>(1), args.output::<f64>(2));
        sum[0] = input.iter().sum();
        product[0] = input.iter().product::<u64>() as f64;
        assert!(args.output::<u128>(3).is_empty());
    });
    sync(&sim, A);
    assert_eq!(peek(place.at(21), 8), 7u64.to_ne_bytes());
    assert_eq!(peek(place.at(31), 8), 12f64.to_ne_bytes());
    assert_eq!(sim.misuses(), []);
}

#[test]
fn an_address_outside_live_memory_is_refused_and_named() {
    let sim = Sim::new(Profile::Coherent, 0);
    let start = region(&sim, "shared", 64).address.unwrap();
    for address in [16, start + 60] {
        assert!(unsafe { sim.launch_raw(A, &[(address, 8, Read)], |_| {}) }.is_err());
    }
    let [dead, long] = sim.misuses().try_into().unwrap();
    assert_eq!(format!("{dead:?}"), "DeadRegion: kernel at 0x10..0x18: the region is not live");
    assert_eq!((long.rule, long.addresses), (Rule::OutOfRange, start + 60..start + 68));
}

#[test]
fn a_panic_is_reported_and_the_queue_goes_on() {
    let sim = Sim::new(Profile::Coherent, 0);
    let place = region(&sim, "shared", 64);
    launch(&sim, A, &[(place, 64, Read)], |args| {
        args.output::<u8>(0);
    });
    fill(&sim, A, place, 64, 1);
    sync(&sim, A);
    assert_eq!(peek(place, 64), [1; 64]);
    assert_eq!(rules(&sim), [Rule::KernelPanicked]);
    assert!(sim.misuses()[0].detail.contains("read-only"));
}

#[test]
fn a_kernel_may_call_the_simulator() {
    let sim = Sim::new(Profile::Coherent, 0);
    let (inner, (sender, receiver)) = (sim.clone(), mpsc::channel());
    launch(&sim, A, &[], move |_| {
        sync(&inner, B);
        sender.send(inner.wait(mark(&inner, A))).unwrap();
    });
    sync(&sim, A);
    assert_eq!(kind(receiver.recv().unwrap()), FaultKind::Timeout);
}
