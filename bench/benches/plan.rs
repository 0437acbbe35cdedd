//! Measures how tight the planner's plans are, and how soon it has them.
//!
//! `cargo bench --bench plan -- [FOLDER]` plans the lifetime CSVs in `FOLDER` or in
//! `$HETMEM_TRACES`, and otherwise generated problems.

use std::error::Error;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use fastrand::Rng;
use hetmem::Align;
use hetmem::plan::{Block, PlanError, Planner};
use hetmem_bench::{PACKING_PREFIX, Target, is_timed, report, trace_files};
use hetmem_readers::trace::Trace;

/// Every packing problem is known to fit in this.
const CAPACITY: u64 = 1 << 20;
/// Each is also tried with its rows shuffled, and half of those with time reversed.
const VARIANTS: u64 = 4;

struct Problem {
    name: String,
    blocks: Vec<Block>,
}

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::from(2)
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run() -> Result<(), Box<dyn Error>> {
    let (mut packing, mut others) = (Vec::new(), Vec::new());
    for (name, path) in trace_files()? {
        let blocks = Trace::read(path, None)?.to_problem(Align::ONE);
        let kind = if name.starts_with(PACKING_PREFIX) { &mut packing } else { &mut others };
        kind.push(Problem { name, blocks });
    }
    if packing.is_empty() && others.is_empty() {
        packing.extend((0..4).map(cut_rectangle));
        others.extend((0..4).map(training_step));
    }
    others.retain(|problem| !problem.blocks.iter().all(Block::is_empty));
    let time = if is_timed() { Duration::from_secs(10) } else { Duration::from_millis(20) };
    if !packing.is_empty() {
        fit(&packing, time)?;
    }
    if !others.is_empty() {
        minimise(&others, time)?;
    }
    Ok(())
}

fn fit(problems: &[Problem], time: Duration) -> Result<(), PlanError> {
    println!("\n{:<24}{:>8}  seconds to fit in 1 MiB: as given, then shuffled", "", "blocks");
    let mut slowest = 0.0;
    for Problem { name, blocks } in problems {
        print!("{name:<24}{:>8}", blocks.len());
        for variant in 0..=VARIANTS {
            let (blocks, began) = (perturbed(blocks, variant), Instant::now());
            let seconds = match Planner::new().time(time).capacity(CAPACITY).plan(&blocks) {
                Ok(_) => began.elapsed().as_secs_f64(),
                Err(PlanError::OutOfTime { .. }) => f64::INFINITY,
                Err(error) => return Err(error),
            };
            print!("{seconds:>9.3}");
            slowest = seconds.max(slowest);
        }
        println!();
    }
    report("packing problems: seconds for the slowest fit", slowest, Target::AtMost(1.0));
    Ok(())
}

fn minimise(problems: &[Problem], time: Duration) -> Result<(), PlanError> {
    println!("\n{:<24}  blocks  no time  planned  seconds", "arena over peak");
    let mut logarithms = 0.0;
    for Problem { name, blocks } in problems {
        // Without alignment, and with no time to raise it, the lower bound is the peak.
        let first = Planner::new().time(Duration::ZERO).plan(blocks)?;
        let began = Instant::now();
        let plan = Planner::new().time(time).plan(blocks)?;
        let seconds = began.elapsed().as_secs_f64();
        let [first, ratio] =
            [&first, &plan].map(|p| p.arena_bytes() as f64 / first.lower_bound() as f64);
        let proof = if plan.is_optimal() { "  optimal" } else { "" };
        println!("{name:<24}{:>8}{first:>9.4}{ratio:>9.4}{seconds:>9.3}{proof}", blocks.len());
        logarithms += ratio.ln();
    }
    let mean = (logarithms / problems.len() as f64).exp();
    report("the others: arena over peak", mean, Target::AtMost(1.003));
    Ok(())
}

fn perturbed(blocks: &[Block], variant: u64) -> Vec<Block> {
    let mut blocks = blocks.to_vec();
    if variant > 0 {
        Rng::with_seed(variant).shuffle(&mut blocks);
    }
    if variant % 2 == 1 {
        for Block { lifetime, .. } in &mut blocks {
            *lifetime = !lifetime.end..!lifetime.start;
        }
    }
    blocks
}

/// The arena over all time, with its largest piece cut at random until there are 300.
fn cut_rectangle(seed: u64) -> Problem {
    let (mut rng, mut blocks) = (Rng::with_seed(seed), vec![Block::new(0..1024, CAPACITY)]);
    while blocks.len() < 300 {
        blocks.sort_by_key(|block| block.size * (block.lifetime.end - block.lifetime.start));
        let last = blocks.len() - 1;
        let (mut piece, rest) = (blocks[last].clone(), &mut blocks[last]);
        if rng.bool() {
            piece.lifetime.end = rng.u64(rest.lifetime.clone());
            rest.lifetime.start = piece.lifetime.end;
        } else {
            piece.size = rng.u64(..rest.size / 1024) * 1024;
            rest.size -= piece.size;
        }
        blocks.extend(Some(piece).filter(|piece| !piece.is_empty()));
    }
    Problem { name: format!("rectangle_{seed}"), blocks }
}

/// Layers that each keep a tensor from the way up until the way down, among temporaries.
fn training_step(seed: u64) -> Problem {
    let mut rng = Rng::with_seed(seed);
    let sizes: Vec<_> = (0..20).map(|_| rng.u64(256..512) << rng.u32(..16)).collect();
    let (layers, mut blocks) = (rng.u64(200..2000), Vec::new());
    for layer in 0..layers {
        let (up, down) = (4 * layer, 8 * layers - 4 * layer);
        let mut add = |start, end, rng: &mut Rng| {
            blocks.push(Block::new(start..end + rng.u64(1..20), sizes[rng.usize(..sizes.len())]));
        };
        add(up, down, &mut rng);
        for start in [up + 1, up + 2, down, down + 1] {
            add(start, start, &mut rng);
        }
    }
    Problem { name: format!("training_{seed}"), blocks }
}
