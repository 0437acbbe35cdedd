//! The suite on each backend.
//!
//! With no OpenCL device those tests pass and say that they skipped, unless
//! `HETMEM_REQUIRE_OPENCL` is set. So do those of Metal, unless `HETMEM_REQUIRE_METAL` is set.

#[cfg(target_vendor = "apple")]
mod metal;

#[path = "../../../std-backends/tests/support/opencl.rs"]
mod device;

use std::sync::{Mutex, PoisonError};

use hetmem::backend::{Backend, FaultKind, Heap};
use hetmem::cpu::Cpu;
use hetmem::opencl::{self, OpenCl, Svm};
use hetmem::sim::{Profile, Sim};
use hetmem::{Config, Error, Memory, Result, Selector};
use hetmem_suite::{Kernels, Status, checks};

use device::{open_or_skip, skip};

/// The failed checks, a line each.
fn failures<B: Backend + Send + Sync>(backend: impl Fn() -> Result<B> + Sync) -> String {
    failures_of(|config| Ok(Memory::with_config(backend()?, config)))
}

fn failures_of(memory: impl Fn(Config) -> Result<Memory> + Sync) -> String {
    let open = |config| Kernels::new(memory(config)?);
    let failed = checks().iter().filter_map(|check| match check.run(&open) {
        Status::Failed(why) => Some(format!("{}: {why}\n", check.name())),
        Status::Passed | Status::Skipped(_) => None,
    });
    failed.collect()
}

fn on_sim(profile: Profile) {
    let sim = |seed| Sim::new(profile, seed);
    let variants = [
        sim(0),
        sim(1).without_imports().with_last_address(1 << 48),
        sim(2).with_limits_of(sim(2).device().with_copy_engine(128)),
        sim(3).lazy(),
        sim(4).without_copy_engine(),
        sim(5).without_ordering(),
        sim(6).without_copy_engine().without_ordering().lazy(),
    ];
    on_each(variants);
}

/// Metal's profiles have its abilities, so only timing varies.
fn on_metal_sim(profile: Profile) {
    on_each([Sim::new(profile, 0), Sim::new(profile, 1).lazy()]);
}

fn on_each(variants: impl IntoIterator<Item = Sim>) {
    for variant in variants {
        // Applying any setting gives a new device.
        let failed = failures(|| Ok(variant.clone().with_capacity(1 << 30)));
        assert!(failed.is_empty(), "{variant:?}\n{failed}");
    }
}

fn on_opencl(options: opencl::OpenOptions) {
    // Held throughout, since Oclgrind is not thread-safe.
    static CHECKED: Mutex<Vec<Vec<Heap>>> = Mutex::new(Vec::new());
    let mut checked = CHECKED.lock().unwrap_or_else(PoisonError::into_inner);
    let Some(cl) = open_or_skip(&options) else { return };
    println!("OpenCL device: {}", cl.device().name);
    if checked.iter().any(|heaps| heaps == cl.heaps()) {
        return skip("on this device another test's options give the same heaps");
    }
    checked.push(cl.heaps().to_vec());
    let failed = failures(|| Ok(options.open()?));
    assert!(failed.is_empty(), "{failed}");
}

fn open_metal(selector: Selector) -> Option<Memory> {
    match selector.open(Config::new()) {
        Err(Error::Backend(fault)) if fault.kind == FaultKind::Absent => {
            assert!(std::env::var_os("HETMEM_REQUIRE_METAL").is_none(), "{fault}");
            skip(&fault.to_string());
            None
        }
        opened => Some(opened.unwrap()),
    }
}

fn on_metal(selector: Selector) {
    let Some(memory) = open_metal(selector) else { return };
    println!("Metal device: {}", memory.device().name);
    let failed = failures_of(|config| selector.open(config));
    assert!(failed.is_empty(), "{failed}");
}

#[test]
fn cpu() {
    let failed = failures(|| Ok(Cpu::new()));
    assert!(failed.is_empty(), "{failed}");
}

#[test]
fn sim_discrete() {
    on_sim(Profile::Discrete);
}

#[test]
fn sim_coherent() {
    on_sim(Profile::Coherent);
}

#[test]
fn sim_noncoherent() {
    on_sim(Profile::Noncoherent);
}

#[test]
fn sim_jetson() {
    on_sim(Profile::Jetson);
}

#[test]
fn sim_metal() {
    on_metal_sim(Profile::Metal);
}

#[test]
fn sim_metal_discrete() {
    on_metal_sim(Profile::MetalDiscrete);
}

#[test]
fn metal_default() {
    on_metal(Selector::Metal);
}

#[test]
fn metal_mirrored() {
    on_metal(Selector::MetalMirrored);
}

#[test]
fn opencl_default() {
    on_opencl(OpenCl::options());
}

#[test]
fn opencl_mirrored() {
    on_opencl(OpenCl::options().force_mirrored(true));
}

#[test]
fn opencl_coarse_svm() {
    on_opencl(OpenCl::options().svm(Svm::Coarse));
}

#[test]
fn opencl_without_svm() {
    on_opencl(OpenCl::options().svm(Svm::Off));
}
