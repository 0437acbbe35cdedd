//! The pipeline, small, on each backend that is present.

use cuda_tests::Profile;
use hetmem::backend::FaultKind;
use hetmem::sim::Sim;
use hetmem::{DeviceMut, DeviceRef, Error, Memory, Sharing};

use super::*;
use crate::camera::Rgba;
use crate::stream::Greyscale;

const FRAMES: u32 = 10;
/// Not a whole number of granules or cache lines.
const PIXELS: usize = 37 * 29;

#[test]
fn every_backend_gets_every_pixel_right_and_moves_each_byte_at_most_once() {
    for backend in Selector::all() {
        let required = [("opencl", "HETMEM_REQUIRE_OPENCL"), ("metal", "HETMEM_REQUIRE_METAL")]
            .iter()
            .any(|(name, set)| backend.to_string().starts_with(name) && env::var_os(set).is_some());
        let memory = match backend.open(Config::new()) {
            Err(Error::Backend(fault)) if fault.kind == FaultKind::Absent && !required => {
                eprintln!("skipped {backend}: {fault}");
                continue;
            }
            opened => opened.unwrap(),
        };
        check_on(&memory, backend);
    }
}

#[test]
fn cuda_copies_on_a_desktop_and_not_on_a_jetson() {
    cuda_tests::on(Profile::ALL, || {
        check_on(&Selector::Cuda.open(Config::new()).unwrap(), Selector::Cuda);
        let copies = cuda_tests::driver().calls_starting("cuMemcpy");
        assert_eq!(copies, if Profile::current().integrated() { 0 } else { 2 * u64::from(FRAMES) });
    });
}

fn check_on(memory: &Memory, backend: Selector) {
    let kernel = kernels::build(memory).unwrap();
    stream(memory, &*kernel, FRAMES, PIXELS).unwrap_or_else(|error| panic!("{backend}: {error}"));

    let moved = memory.stats().transfers;
    let pixels_copied = match memory.alloc::<u8>(1).unwrap().info().unwrap().sharing {
        Sharing::Mirrored => u64::from(FRAMES) * PIXELS as u64,
        _ => 0,
    };
    assert_eq!(
        (moved.bytes_to_device, moved.bytes_to_host),
        (4 * pixels_copied, pixels_copied),
        "{backend}"
    );
    assert_eq!(memory.stats().device.used, 0, "{backend}");
    if let Some(sim) = memory.backend_as::<Sim>() {
        assert_eq!(sim.misuses(), [], "{backend}");
    }
}

#[test]
fn a_kernel_that_does_nothing_is_caught() {
    struct Idle;
    impl Greyscale for Idle {
        fn launch(&self, _: &DeviceRef<'_, Rgba>, _: &mut DeviceMut<'_, u8>) -> Result<()> {
            Ok(())
        }
    }
    let memory = Selector::Cpu.open(Config::new()).unwrap();
    let error = stream(&memory, &Idle, FRAMES, PIXELS).unwrap_err();
    assert!(error.to_string().contains("of frame 0"), "{error}");
}
