//! Buffers, transfers and a whole pipeline on OpenCL, each beside raw calls on the same device.
//!
//! `cargo bench --bench opencl -- [PART]...` runs the parts that are named, or else all of them.
#![allow(unsafe_code)]

mod allocation;
#[path = "../../../examples/pipeline/camera.rs"]
mod camera;
#[path = "../../../examples/pipeline/kernels/opencl.rs"]
mod greyscale;
mod heat;
mod pipeline;
mod raw;
#[path = "../../../examples/pipeline/stream.rs"]
mod stream;
mod transfers;

use std::env;

use hetmem::Memory;
use hetmem::backend::FaultKind;
use hetmem::opencl::OpenCl;

use stream::Greyscale;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
type Part = (&'static str, fn() -> Result<()>);

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

const PARTS: [Part; 4] = [
    ("allocation", allocation::compare),
    ("transfers", transfers::compare_whole),
    ("scattered", transfers::compare_scattered),
    ("pipeline", pipeline::compare),
];

fn main() -> Result<()> {
    match OpenCl::open() {
        Err(fault) if fault.kind == FaultKind::Absent => {
            println!("There is no OpenCL device to measure: {fault}");
            return Ok(());
        }
        opened => println!("OpenCL on {}", opened?.info().name),
    }
    let is_named = |(name, _): &Part| env::args_os().any(|argument| argument == *name);
    let all = !PARTS.iter().any(is_named);
    PARTS.iter().filter(|part| all || is_named(part)).try_for_each(|(_, compare)| compare())
}

/// A memory with the default settings, whose buffers have two copies if `mirrored`.
fn open(mirrored: bool) -> Result<Memory> {
    Ok(Memory::new(OpenCl::options().force_mirrored(mirrored).open()?))
}

fn backend(memory: &Memory) -> Result<&OpenCl> {
    Ok(memory.backend_as().ok_or("the memory is not OpenCL's")?)
}

fn ensure(holds: bool, otherwise: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}
