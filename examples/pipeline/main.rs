//! Turns a stream of colour frames grey on a device, with several frames in flight.
//!
//! ```text
//! cargo run --release --example pipeline                  # the best device, or else the CPU
//! cargo run --release --example pipeline -- sim:discrete  # a backend by name
//! ```
//!
//! [`stream`] is the same on every device. Where the device has memory of its own, it copies each
//! frame there and back; where memory is shared, it cleans caches or only waits.

mod camera;
mod kernels;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::env;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Instant;

use hetmem::{Buffer, ByteSize, Config, Memory, Selector};

use camera::Rgba;
use kernels::Greyscale;

const WIDTH: usize = 1280;
const HEIGHT: usize = 720;
const FRAMES: u32 = 120;
const IN_FLIGHT: usize = 3;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Sends frames from the host through the kernel and back, and checks every pixel.
fn stream(memory: &Memory, kernel: &dyn Greyscale, frames: u32, pixels: usize) -> Result<()> {
    let queues = (0..IN_FLIGHT).map(|_| memory.queue());
    let queues: Vec<_> = queues.collect::<hetmem::Result<_>>()?;
    let mut in_flight = VecDeque::new();

    for (frame, queue) in (0..frames).zip(queues.iter().cycle()) {
        // Once the pool is warm, allocating calls no driver.
        let mut colour = memory.alloc::<Rgba>(pixels)?;
        let mut grey = memory.alloc::<u8>(pixels)?;
        camera::capture(frame, &mut colour.overwrite(..)?);

        // The guards bring the device what it lacks, and fence the kernel when they are dropped.
        kernel.launch(&colour.device(.., queue)?, &mut grey.device_overwrite(.., queue)?)?;
        in_flight.push_back((frame, grey));

        // The kernel may still be reading this. The pool will not reuse it until that is over.
        drop(colour);

        if in_flight.len() == IN_FLIGHT {
            in_flight.pop_front().map(collect).transpose()?;
        }
    }
    in_flight.into_iter().try_for_each(collect)
}

/// Reading waits for this frame alone, while the later ones carry on.
fn collect((frame, grey): (u32, Buffer<u8>)) -> Result<()> {
    camera::check(frame, &grey.read(..)?)
}

fn run() -> Result<()> {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let backend = match &arguments[..] {
        [] => Selector::Best,
        [name] => name.to_string_lossy().parse()?,
        _ => return Err("the one argument is the name of a backend, such as cpu".into()),
    };
    let memory = backend.open(Config::new())?;
    let kernel = kernels::build(&memory)?;
    let device = memory.device();
    let mut out = io::stdout();
    writeln!(out, "device   {} ({})", device.name, device.backend)?;

    let start = Instant::now();
    stream(&memory, &*kernel, FRAMES, WIDTH * HEIGHT)?;
    let rate = f64::from(FRAMES) / start.elapsed().as_secs_f64();

    let stats = memory.stats();
    writeln!(out, "sharing  {:?}", memory.alloc::<u8>(1)?.info()?.sharing)?;
    writeln!(
        out,
        "frames   {FRAMES} of {WIDTH}x{HEIGHT}, {IN_FLIGHT} in flight, every pixel correct"
    )?;
    writeln!(out, "rate     {rate:.0} frames/s, including capture and checking")?;
    writeln!(
        out,
        "moved    {} to the device, {} to the host",
        ByteSize(stats.transfers.bytes_to_device),
        ByteSize(stats.transfers.bytes_to_host),
    )?;
    writeln!(
        out,
        "pool     {} of {} allocations needed no new region; at most {} was reserved",
        stats.pool_hits,
        stats.allocations,
        ByteSize(stats.device.peak_reserved),
    )?;
    writeln!(out, "memory   {stats}")?;
    Ok(())
}

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("pipeline: {error}");
            ExitCode::FAILURE
        }
    }
}
