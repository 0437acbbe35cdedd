//! Mixed operations on OpenCL for a long time, to show that memory use stays flat.
//!
//! `cargo run --release -p hetmem-bench --example opencl_soak -- [OPERATIONS]` does a million by
//! default, once with the device's own sharing and once mirrored. It fails on a wrong byte or on
//! growth.
#![allow(unsafe_code)]

mod program;

use std::env;

use hetmem::backend::QueueId;
use hetmem::opencl::OpenCl;
use hetmem::opencl::opencl3::context::Context;
use hetmem::{ByteSize, Memory};

use program::Program;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const SAMPLES: u64 = 20;

/// What must not grow. Each may pass its peak of the first half by its slack.
const GAUGES: [(&str, u64); 5] = [
    ("resident KiB", 1024),
    // One more region is chance, not growth.
    ("reserved KiB", 4096),
    ("threads", 4),
    ("objects", 64),
    ("events", 256),
];

fn main() -> Result<()> {
    let operations = env::args().nth(1).map_or(Ok(1_000_000), |count| count.parse());
    let operations = operations.map_err(|_| "the one argument is a number of operations")?;
    [false, true].into_iter().try_for_each(|mirrored| soak(mirrored, operations))
}

fn soak(mirrored: bool, operations: u64) -> Result<()> {
    let device = OpenCl::open()?.info().device;
    let context = Context::from_device(&device)?;
    let unused = context.reference_count()?;
    let options = OpenCl::options().force_mirrored(mirrored);
    let memory = Memory::new(options.open_in(&context, &device)?);
    let mut program = Program::new(&memory, &context)?;

    println!("\n{}, {}", device.name()?, memory.alloc::<u8>(1)?.info()?.sharing);
    println!("{:>14}{}", "operations", GAUGES.map(|(name, _)| format!("{name:>14}")).concat());
    let (mut samples, each) = (Vec::new(), operations.div_ceil(SAMPLES));
    for done in 1..=SAMPLES {
        (0..each).try_for_each(|_| program.step())?;
        memory.validate()?;
        let row = sample(&memory, &context)?;
        println!("{:>14}{}", done * each, row.map(|figure| format!("{figure:>14}")).concat());
        samples.push(row);
    }
    let verified = ByteSize(program.finish()?);

    memory.finish().wait()?;
    memory.trim()?;
    let stats = memory.stats();
    drop(memory);
    let left = context.reference_count()?.saturating_sub(unused);
    let reserved = stats.device.reserved + stats.host.reserved;
    println!("{} allocations, {verified} verified", stats.allocations);
    println!("left at the end: {reserved} B reserved, {left} objects");
    if reserved > 0 || left > 0 {
        return Err("something was never released".into());
    }

    let (early, late) = samples.split_at(samples.len() / 2);
    for (column, (name, slack)) in GAUGES.into_iter().enumerate() {
        let [early, late] = [early, late].map(|half| half.iter().map(|row| row[column]).max());
        if let Some((early, late)) = early.zip(late).filter(|(early, late)| *late > early + slack) {
            return Err(format!("{name} grew from {early} to {late}").into());
        }
    }
    Ok(())
}

/// Reads the gauges. In PoCL each event holds a reference to its queue, and each queue and buffer
/// one to the context; another driver may count neither.
fn sample(memory: &Memory, context: &Context) -> Result<[u64; GAUGES.len()]> {
    let (cl, stats) = (memory.backend_as::<OpenCl>().ok_or("it is not OpenCL")?, memory.stats());
    let mut events = 0;
    for queue in (0..).map_while(|index| cl.native_queue(QueueId::new(index)).ok()) {
        events += u64::from(queue.reference_count()? - 1);
    }
    let reserved = (stats.device.reserved + stats.host.reserved) >> 10;
    let status = |name| hetmem_models::process_status(name).unwrap_or(0);
    Ok([status("VmRSS"), reserved, status("Threads"), context.reference_count()?.into(), events])
}
