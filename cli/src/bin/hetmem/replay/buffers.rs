//! Replay with real buffers. Each block gets noise of its own on the host and a kernel on the
//! device, and is verified when it is freed, so two live blocks cannot share a byte unnoticed.

use std::fmt;

use fastrand::Rng;
use hetmem::{Buffer, Config, Error, Options, Queue, Selector};
use hetmem_cli::trace::{Event, Trace, quoted};
use hetmem_suite::{Kernels, step};

use crate::outcome::{Outcome, Report};
use crate::{backend, size};

/// Noise is made this much at a time, so that verifying needs no second copy of a block.
const CHUNK: usize = 4096;

enum Problem {
    Call(Error),
    WrongByte { offset: usize },
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self::Call(error)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Call(error) => error.fmt(f),
            Self::WrongByte { offset } => write!(f, "byte {offset} came back wrong"),
        }
    }
}

pub fn run(trace: &Trace, selector: Selector, budget: Option<u64>, mut report: Report) -> Outcome {
    let config = budget.map_or(Config::new(), |bytes| Config::new().budget(bytes));
    let kernels = backend::open(selector, config, &mut report)?;
    let memory = kernels.memory();
    let budget = memory.stats().device.total;
    report.field("budget_bytes", budget);
    report.line("budget", size::show(budget));

    // Said now, since finding out would first fill the machine's memory.
    if trace.peak_bytes() > budget {
        report.field("fits", false);
        let (name, peak, budget) =
            (trace.name(), size::show(trace.peak_bytes()), size::show(budget));
        return Err(
            report.fail(format!("{name}: the peak of {peak} is over the budget of {budget}"))
        );
    }
    let queue = match memory.queue() {
        Ok(queue) => queue,
        Err(error) => return Err(report.fail(format!("cannot open a queue: {error}"))),
    };

    let verified = match replay(trace, &kernels, &queue) {
        Ok(verified) => verified,
        Err((index, problem)) => {
            let block = &trace.blocks()[index];
            if let Problem::Call(Error::OutOfMemory(_) | Error::TooLarge { .. }) = problem {
                report.field("fits", false);
            }
            report.field("id", block.id.as_str());
            report.field("line", block.line);
            let (name, id) = (trace.name(), quoted(&block.id));
            return Err(report.fail(format!("{name}:{}: block {id}: {problem}", block.line)));
        }
    };
    let stats = memory.stats();
    report.field("fits", true);
    report.field("arena_bytes", stats.device.peak_reserved);
    for (label, key, bytes) in [
        ("reserved", "peak_reserved_bytes", stats.device.peak_reserved),
        ("verified", "verified_bytes", verified),
        ("to device", "bytes_to_device", stats.transfers.bytes_to_device),
        ("to host", "bytes_to_host", stats.transfers.bytes_to_host),
    ] {
        report.field(key, bytes);
        report.line(label, size::show(bytes));
    }
    let broken = memory.validate().err().map(|error| error.to_string());
    match broken.or_else(|| kernels.misuses().into_iter().next()) {
        Some(mistake) => Err(report.fail(mistake)),
        None => Ok(report),
    }
}

/// Gives the bytes verified, or the index of the block that went wrong.
fn replay(trace: &Trace, kernels: &Kernels, queue: &Queue) -> Result<u64, (usize, Problem)> {
    let mut live: Vec<_> = trace.blocks().iter().map(|_| None).collect();
    let mut verified = 0;
    for &event in trace.events() {
        match event {
            Event::Alloc(index) => {
                let buffer = start(kernels, queue, trace.blocks()[index].size, index as u64);
                live[index] = Some(buffer.map_err(|error| (index, error.into()))?);
            }
            Event::Free(index) => {
                if let Some(buffer) = live[index].take() {
                    verify(&buffer, index as u64).map_err(|problem| (index, problem))?;
                    verified += buffer.byte_len();
                }
            }
        }
    }
    Ok(verified)
}

fn start(kernels: &Kernels, queue: &Queue, size: u64, seed: u64) -> hetmem::Result<Buffer<u8>> {
    let len =
        usize::try_from(size).map_err(|_| Error::Invalid("a block fits in the address space"))?;
    let mut buffer = kernels.memory().alloc_with(len, Options::plain().unspecified())?;
    let mut noise = Rng::with_seed(seed);
    buffer.overwrite(..)?.chunks_mut(CHUNK).for_each(|chunk| noise.fill(chunk));
    kernels.step(&mut buffer.device_mut(.., queue)?)?;
    Ok(buffer)
}

fn verify(buffer: &Buffer<u8>, seed: u64) -> Result<(), Problem> {
    let (mut noise, mut expected) = (Rng::with_seed(seed), [0; CHUNK]);
    for (number, found) in buffer.read(..)?.chunks(CHUNK).enumerate() {
        let expected = &mut expected[..found.len()];
        noise.fill(expected);
        expected.iter_mut().for_each(|byte| *byte = step(*byte));
        if found != expected {
            let right = found.iter().zip(expected).take_while(|(a, b)| a == b).count();
            return Err(Problem::WrongByte { offset: number * CHUNK + right });
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_wrong_byte_or_another_blocks_contents_are_noticed() -> hetmem::Result<()> {
        let kernels = Kernels::new(Selector::Cpu.open(Config::new())?)?;
        let mut buffer = start(&kernels, &kernels.memory().queue()?, 10_001, 7)?;
        assert!(verify(&buffer, 7).is_ok());
        assert!(matches!(verify(&buffer, 8), Err(Problem::WrongByte { .. })));
        buffer.write(10_000..)?[0] ^= 1;
        assert!(matches!(verify(&buffer, 7), Err(Problem::WrongByte { offset: 10_000 })));
        Ok(())
    }
}
