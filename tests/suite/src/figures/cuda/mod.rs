//! hetmem beside the CUDA driver's own calls.

mod allocation;
mod managed;
mod overlap;
mod race;
mod raw;
mod transfers;

use std::sync::Arc;
use std::time::Duration;

use hetmem::cuda::Cuda;
use hetmem::cuda::cudarc::driver::CudaContext;
use hetmem::{Buffer, ByteSize, Error, Memory, Options, Queue, Result, Sharing, Side};

use super::Comparison;
use crate::{Kernels, Status, step};
use race::timed;

const MIB: usize = 1 << 20;
const SMALLEST: usize = 16 << 10;
const LARGEST: usize = 64 * MIB;
/// Sizes stop doubling once a kernel takes this long.
const SLOW_KERNEL: Duration = Duration::from_millis(4);

/// The median times that one job took.
#[derive(Clone, Copy, Default)]
struct Times {
    ours: Duration,
    peer: Duration,
}

/// Why a job has no times.
#[derive(Clone)]
struct Unmeasured(Status);

impl From<Error> for Unmeasured {
    fn from(error: Error) -> Self {
        Self(Status::Failed(error.to_string()))
    }
}

type Measured<T = Times> = std::result::Result<T, Unmeasured>;

/// What every comparison works with.
struct Bench<'a> {
    kernels: &'a Kernels,
    memory: &'a Memory,
    context: &'a Arc<CudaContext>,
    queue: Queue,
    /// The most bytes that this device gets through quickly.
    size: usize,
}

pub fn compare(kernels: &Kernels, report: &mut dyn FnMut(Comparison)) {
    let Some(cuda) = kernels.memory().backend_as::<Cuda>() else { return };
    let mut report = |name, peer, target, measured: Measured| {
        let (status, times) = match measured {
            Ok(times) => (Status::Passed, times),
            Err(Unmeasured(status)) => (status, Times::default()),
        };
        report(Comparison { name, peer, target, status, time: times.ours, peer_time: times.peer });
    };
    let bench = &match Bench::new(kernels, cuda) {
        Ok(bench) => bench,
        Err(error) => return report("set up".into(), "the driver", None, Err(error.into())),
    };
    let sized = |job, bytes: usize| format!("{job}, {}", ByteSize(bytes as u64));

    let name = format!("allocate and free, {} blocks", allocation::BLOCKS);
    report(name, "cuMemAllocAsync and cuMemFreeAsync", Some(5.0), allocation::warm(bench));

    for len in [MIB, 8 * MIB, LARGEST].into_iter().filter(|&len| len <= bench.size.max(MIB)) {
        for (job, to) in [("upload", Side::Device), ("download", Side::Host)] {
            let times = transfers::mirrored(bench, len, to);
            report(sized(job, len), "a raw pinned copy", Some(0.95), times);
        }
        for (job, to) in [("from a slice", Side::Device), ("to a slice", Side::Host)] {
            report(sized(job, len), "cuMemcpy", Some(1.0), transfers::slice(bench, len, to));
        }
    }

    let frame = bench.size / 8;
    let name = sized("overlap", frame) + " frames";
    let overlap = overlap::pipeline(bench, frame);
    report(name.clone(), "the slowest stage alone", Some(0.9), overlap.clone().map(|o| o.alone));
    report(name, "the same on raw streams", None, overlap.map(|o| o.raw));

    let name = sized("managed, prefetched", bench.size);
    report(name, "the first kernel without prefetch", None, managed::first_kernel(bench));
}

impl<'a> Bench<'a> {
    fn new(kernels: &'a Kernels, cuda: &'a Cuda) -> Result<Self> {
        let (memory, context) = (kernels.memory(), cuda.context());
        let mut bench = Self { kernels, memory, context, queue: memory.queue()?, size: SMALLEST };
        while bench.size < LARGEST && bench.fastest_kernel()? < SLOW_KERNEL {
            bench.size *= 2;
        }
        Ok(bench)
    }

    /// The best of a few, so that one hiccup does not shrink every size.
    fn fastest_kernel(&self) -> Result<Duration> {
        let mut buffer = self.memory.alloc_with(self.size, Options::device_only())?;
        (0..4).try_fold(Duration::MAX, |best, _| Ok(best.min(timed(|| self.step(&mut buffer))?)))
    }

    /// Runs the kernel to its end.
    fn step(&self, buffer: &mut Buffer<u8>) -> Result<()> {
        let fence = {
            let mut guard = buffer.device_mut(.., &self.queue)?;
            self.kernels.step(&mut guard)?;
            guard.finish()?
        };
        self.memory.reached(fence).wait()
    }

    /// A plain buffer with both of its halves, where it has two.
    fn mirrored(&self, len: usize) -> Measured<Buffer<u8>> {
        let mut buffer = self.memory.alloc(len)?;
        if buffer.info()?.sharing != Sharing::Mirrored {
            return skipped("both sides share one copy, so nothing is transferred");
        }
        buffer.overwrite(..)?.fill(SEED);
        buffer.synchronize().wait()?;
        Ok(buffer)
    }
}

/// What every byte starts as.
const SEED: u8 = 1;

/// Fails unless each byte is [`SEED`] after this many kernels, so that skipped work cannot win.
fn verify(bytes: &[u8], kernels: usize) -> Measured<()> {
    let expected = (0..kernels).fold(SEED, |byte, _| step(byte));
    match bytes.iter().position(|&byte| byte != expected) {
        Some(at) => failed(format!("byte {at} is {}, not {expected}", bytes[at])),
        None => Ok(()),
    }
}

fn skipped<T>(why: impl Into<String>) -> Measured<T> {
    Err(Unmeasured(Status::Skipped(why.into())))
}

fn failed<T>(why: String) -> Measured<T> {
    Err(Unmeasured(Status::Failed(why)))
}
