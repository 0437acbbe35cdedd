//! Memory that changes sides whole.

use super::*;

#[test]
fn the_host_sees_junk_until_it_takes_the_region_back() {
    let moved = seeds(Profile::Jetson).filter(|sim| {
        let place = region(sim, "managed", 512);
        poke(place, &[0x11; 512]);
        unsafe { sim.hand_over(A, place, 512) }.unwrap();
        assert_ne!(peek(place, 512), [0x11; 512]);
        increment(sim, A, place, 512);
        sync(sim, A);
        assert_ne!(peek(place, 512), [0x12; 512]);
        let back = place.with_host(unsafe { sim.take_back(place, 512) }.unwrap());
        assert_eq!(peek(back, 512), [0x12; 512]);
        unsafe { sim.release(back, 512) };
        assert_eq!(sim.misuses(), []);
        back != place
    });
    assert!((1..40).contains(&moved.count()));
}

#[test]
fn each_side_must_wait_its_turn() {
    let sim = Sim::new(Profile::Jetson, 0);
    let place = region(&sim, "managed", 512);
    assert!(unsafe { sim.take_back(place, 512) }.is_err());
    fill(&sim, A, place, 512, 1);
    unsafe { sim.hand_over(A, place, 512) }.unwrap();
    assert!(unsafe { sim.hand_over(A, place, 512) }.is_err());
    sim.hold(A);
    fill(&sim, B, place, 8, 1);
    sync(&sim, B);
    unsafe { sim.take_back(place, 512) }.unwrap();
    use Rule::*;
    assert_eq!(rules(&sim), [WrongSide, WrongSide, WrongSide, Race, Unfinished]);
}
