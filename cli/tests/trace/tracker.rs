//! The whole way: a program with known faults is recorded, and the report names each one.
//!
//! The trace is left as `target/tmp/tracker.trace`. Its report is the picture in the manual.

use std::fs;
use std::path::Path;

use hetmem::sim::{Profile, Sim};
use hetmem::trace::FileSink;
use hetmem::{Buffer, Config, Destination, Error, Memory, Prefetcher, Result};

use crate::report::Run;

const KIB: usize = 1024;

/// Follows objects from frame to frame, and ends only by failing.
fn track(memory: &Memory) -> Result<()> {
    let (queue, prefetcher) = (memory.queue()?, Prefetcher::new(memory));
    let labelled = |label: &str, kib: usize| -> Result<Buffer<u8>> {
        memory.alloc(kib * KIB).inspect(|buffer| buffer.label(label))
    };
    let mut weights = labelled("weights", 160)?;
    weights.write(..)?.fill(1);
    let mut filter = labelled("filter state", 32)?;
    let mut tracks = Vec::new();
    for objects in 0.. {
        let mut frame = labelled("camera frame", 128)?;
        frame.write(..)?.fill(2);
        drop((weights.device(.., &queue)?, frame.device(.., &queue)?));
        let mut features = labelled("features", 90 + 21 * objects)?;
        features.fill_on(.., 3, &queue)?;
        let mut track = labelled("track", 23)?;
        track.fill_on(.., 4, &queue)?;
        let _ = prefetcher.prefetch(&track, Destination::Host);
        tracks.push(track);
        filter.fill_on(.., 5, &queue)?;
        filter.write(..)?[0] += 1;
        drop(filter.device(.., &queue)?);
        drop(features.read(..KIB)?);
    }
    Ok(())
}

#[test]
fn a_recorded_program_gets_its_faults_named() {
    let trace = Path::new(env!("CARGO_TARGET_TMPDIR")).join("tracker.trace");
    let config = Config::new().budget(1 << 20).region_size(1 << 20);
    let memory = Memory::with_config(Sim::new(Profile::Discrete, 1), config);
    memory.start_recording(FileSink::create(&trace).unwrap()).unwrap();
    let ending = track(&memory);
    assert!(matches!(ending, Err(Error::OutOfMemory(_))), "{ending:?}");
    memory.stop_recording();

    let run = Run::of(fs::read(&trace).unwrap());
    assert_eq!(run.summary["peak_reserved_bytes"], memory.stats().device.peak_reserved);
    assert_eq!(run.summary["lost_events"], 0);
    let verdict = run.summary["findings"][0]["text"].as_str().unwrap();
    assert!(verdict.contains("Of a budget of 1.00 MiB"), "{verdict}");
    run.assert_says("leak", "from \"track\"");
    run.assert_says("bouncing", "The worst is \"filter state\"");
    run.assert_says("unused_prefetch", "\"track\"");
}
