//! The instructions for each call as the pool grows. Time would measure the caches instead.
//!
//! The benchmark runs itself again under callgrind, once for each number of live blocks.

use std::process::{self, Command};
use std::{env, fs, hint::black_box};

use hetmem_bench::{Target, report};

use crate::Outcome;
use crate::allocators::{CONTENDERS, POOL, Replay};
use crate::workload::Workload;

const LIVE: [usize; 4] = [1_000, 10_000, 100_000, 1_000_000];
/// The number of live blocks, in a run under callgrind.
const LIVE_VARIABLE: &str = "HETMEM_COUNT_LIVE";
/// Turns for each live block before the count, so that pools of all sizes are as fragmented.
const AGE: usize = 2;
/// Each turn is a free and an allocation.
const COUNTED_TURNS: usize = 50_000;

pub fn compare() -> Outcome {
    if Command::new("valgrind").arg("--version").output().is_err() {
        println!("\ninstructions per call: skipped, because valgrind is not on the PATH");
        return Ok(());
    }
    println!("\ninstructions per call");
    let (mut fewest, mut most) = (f64::NAN, f64::NAN);
    for live in LIVE {
        let cost = count_instructions(live)? as f64 / (2 * COUNTED_TURNS) as f64;
        println!("{:<24}{cost:>17.1}", format!("churn, {live} live"));
        (fewest, most) = (fewest.min(cost), most.max(cost));
    }
    println!();
    report("churn: most instructions over fewest", most / fewest, Target::AtMost(1.1));
    Ok(())
}

fn count_instructions(live: usize) -> Outcome<u64> {
    let file = env::temp_dir().join(format!("hetmem-callgrind-{}", process::id()));
    let status = Command::new("valgrind")
        .args(["--quiet", "--tool=callgrind", "--toggle-collect=*counted_turns*"])
        .arg(format!("--callgrind-out-file={}", file.display()))
        .arg(env::current_exe()?)
        .env(LIVE_VARIABLE, live.to_string())
        .status()?;
    let profile = fs::read_to_string(&file);
    _ = fs::remove_file(&file);
    if !status.success() {
        return Err(format!("callgrind failed with {live} live blocks: {status}").into());
    }
    let total = profile?.lines().find_map(|line| line.strip_prefix("totals: ")?.parse().ok());
    Ok(total
        .filter(|&total| total > 0)
        .ok_or("callgrind counted nothing: is the binary stripped?")?)
}

/// Does the work to be counted, if this is the run under callgrind.
pub fn serve_callgrind() -> Option<Outcome> {
    env::var(LIVE_VARIABLE).ok().map(|live| churn(live.parse()?))
}

fn churn(live: usize) -> Outcome {
    let workload = Workload::churn(live, AGE * live + COUNTED_TURNS);
    let fits = (CONTENDERS[POOL].prepare)(&workload, 2 * workload.peak_granules())
        .is_some_and(|mut replay| replay(live + 2 * AGE * live) && counted_turns(&mut replay));
    Ok(fits.then_some(()).ok_or("the pool ran out of room")?)
}

/// Callgrind counts only within the function of this name.
#[inline(never)]
fn counted_turns(replay: &mut Replay<'_>) -> bool {
    black_box(replay(2 * COUNTED_TURNS))
}
