//! Races the pool beside other allocators, for speed and for space.
//!
//! `cargo bench --bench pool -- [FOLDER]` replays the lifetime CSVs in `FOLDER` or in
//! `$HETMEM_TRACES`, and otherwise generated traces. It draws speed against waste in the SVG file
//! that `$HETMEM_CHART` names, if any.

mod allocators;
mod chart;
mod scaling;
mod workload;

use std::{env, error::Error, fs, process::ExitCode};

use allocators::{CONTENDERS, Contender, OFFSET_ALLOCATOR, POOL, XALLOC};
use hetmem_bench::{PACKING_PREFIX, Target, is_timed, race, report};
use workload::Workload;

const ROUNDS: usize = 100;
const CHURN_TURNS: usize = 100_000;

/// One figure for each contender, the pool's first; NaN where it could not run the workload.
type Row = [f64; CONTENDERS.len()];
type Outcome<T = ()> = Result<T, Box<dyn Error>>;

fn main() -> ExitCode {
    match scaling::serve_callgrind().unwrap_or_else(compare) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(2)
        }
    }
}

fn compare() -> Outcome {
    let traces = Workload::read_or_generate()?;
    let nanoseconds = compare_speed(&traces, if is_timed() { ROUNDS } else { 1 });
    let arenas = compare_space(&traces);
    if let Some(path) = env::var_os("HETMEM_CHART") {
        fs::write(&path, chart::draw(traces.len(), nanoseconds, arenas))
            .map_err(|error| format!("{}: {error}", path.display()))?;
    }
    if is_timed() { scaling::compare() } else { Ok(()) }
}

/// Gives the nanoseconds for each call on the traces.
fn compare_speed(traces: &[Workload], rounds: usize) -> Row {
    let workloads = [
        Workload::back_to_back(traces),
        Workload::churn(64, CHURN_TURNS),
        Workload::churn(4096, CHURN_TURNS),
    ];
    print_heading("ns per call");
    let rows = workloads.each_ref().map(|workload| {
        let row = nanoseconds_per_call(workload, rounds);
        print_row(&workload.name, row, 1);
        row
    });

    println!();
    let on_traces = rows[0];
    for (peer, bound) in [(XALLOC, 1.6), (OFFSET_ALLOCATOR, 2.0)] {
        let what = format!("{}: speed over {}", workloads[0].name, CONTENDERS[peer].name);
        report(&what, on_traces[peer] / on_traces[POOL], Target::AtLeast(bound));
    }
    for ((workload, row), bound) in workloads.iter().zip(rows).zip([1.2, 1.4, 1.4]) {
        let fastest = row[POOL + 1..].iter().copied().fold(f64::NAN, f64::min);
        let what = format!("{}: speed over the fastest peer", workload.name);
        report(&what, fastest / row[POOL], Target::AtLeast(bound));
    }
    on_traces
}

fn nanoseconds_per_call(workload: &Workload, rounds: usize) -> Row {
    let steps = workload.steps().len();
    let (mut columns, mut entrants) = (Vec::new(), Vec::new());
    for (column, contender) in CONTENDERS.iter().enumerate() {
        // The first replay also takes the page faults.
        let warm = roomy_arenas(workload).find_map(|granules| {
            let mut replay = (contender.prepare)(workload, granules)?;
            (replay(steps) && replay(steps)).then_some(replay)
        });
        if let Some(mut replay) = warm {
            columns.push(column);
            entrants.push(move || assert!(replay(steps), "{} ran out of room", contender.name));
        }
    }
    let mut row = [f64::NAN; CONTENDERS.len()];
    for (column, time) in columns.into_iter().zip(race(rounds, &mut entrants)) {
        row[column] = time.as_secs_f64() * 1e9 / steps as f64;
    }
    row
}

/// Gives the mean over all traces of the arena over the peak.
fn compare_space(traces: &[Workload]) -> Row {
    print_heading("arena over peak");
    let (mut packing, mut others) = (Vec::new(), Vec::new());
    for trace in traces {
        let row = CONTENDERS.each_ref().map(|contender| {
            bisect_arena(contender, trace)
                .map_or(f64::NAN, |arena| arena as f64 / trace.peak_granules() as f64)
        });
        print_row(&trace.name, row, 3);
        if trace.name.starts_with(PACKING_PREFIX) { &mut packing } else { &mut others }.push(row);
    }
    let all = geometric_means(&[&packing[..], &others[..]].concat());
    // The fixed targets are for the public set, which has both kinds.
    let both_kinds = !packing.is_empty() && !others.is_empty();
    let (packing, others) = (geometric_means(&packing), geometric_means(&others));
    if both_kinds {
        print_row("mean of minimalloc_*", packing, 3);
        print_row("mean of the others", others, 3);
    }
    print_row("mean of all", all, 3);

    println!();
    report("all traces: arena over xalloc's", all[POOL] / all[XALLOC], Target::AtMost(1.0));
    if both_kinds {
        report("minimalloc_*: arena over peak", packing[POOL], Target::AtMost(1.5));
        report("the others: arena over peak", others[POOL], Target::AtMost(1.032));
    }
    all
}

/// Ever larger arenas, from twice the peak.
fn roomy_arenas(workload: &Workload) -> impl Iterator<Item = u64> {
    (1..12).filter_map(|doublings| workload.peak_granules().checked_mul(1 << doublings))
}

/// An arena in which the workload fits, and one granule below which it does not.
fn bisect_arena(contender: &Contender, workload: &Workload) -> Option<u64> {
    let steps = workload.steps().len();
    let fits =
        |granules| (contender.prepare)(workload, granules).is_some_and(|mut replay| replay(steps));
    let mut too_small = workload.peak_granules() - 1;
    let mut enough = roomy_arenas(workload).find(|&granules| fits(granules))?;
    while enough - too_small > 1 {
        let middle = too_small.midpoint(enough);
        *(if fits(middle) { &mut enough } else { &mut too_small }) = middle;
    }
    Some(enough)
}

fn geometric_means(rows: &[Row]) -> Row {
    std::array::from_fn(|column| {
        (rows.iter().map(|row| row[column].ln()).sum::<f64>() / rows.len() as f64).exp()
    })
}

fn print_heading(title: &str) {
    print!("\n{title:<24}");
    CONTENDERS.iter().for_each(|contender| print!("{:>17}", contender.name));
    println!();
}

fn print_row(name: &str, row: Row, decimals: usize) {
    print!("{name:<24}");
    row.iter().for_each(|figure| print!("{figure:>17.decimals$}"));
    println!();
}
