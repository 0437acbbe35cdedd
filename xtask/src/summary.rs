//! How steps ended, and how long they took.

use std::fmt;
use std::process::ExitCode;
use std::time::{Duration, Instant};

/// Why a step did not pass.
#[derive(Clone, Debug)]
pub enum Stop {
    /// Something that it needs is missing and could not be set up.
    Skipped(String),
    Failed(String),
}

pub type Outcome<T = ()> = Result<T, Stop>;

pub fn ensure(holds: bool, otherwise: impl Into<String>) -> Outcome {
    holds.then_some(()).ok_or_else(|| Stop::Failed(otherwise.into()))
}

impl<E: std::error::Error> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Failed(error.to_string())
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Skipped(reason) | Self::Failed(reason)) = self;
        f.write_str(reason)
    }
}

pub struct Summary {
    skips_fail: bool,
    rows: Vec<(String, Outcome, Duration)>,
}

impl Summary {
    pub fn new(skips_fail: bool) -> Self {
        Self { skips_fail, rows: Vec::new() }
    }

    pub fn run(&mut self, name: &str, step: impl FnOnce() -> Outcome) {
        println!("\n== {name}");
        let start = Instant::now();
        let outcome = step().map_err(|stop| match stop {
            Stop::Skipped(reason) if self.skips_fail => {
                Stop::Failed(format!("{reason} (CI is set, so it may not be skipped)"))
            }
            other => other,
        });
        if let Err(stop) = &outcome {
            println!("{}: {stop}", status(&outcome));
        }
        self.rows.push((name.to_owned(), outcome, start.elapsed()));
    }

    /// Prints it, and gives the exit status.
    pub fn conclude(self) -> ExitCode {
        println!("\n{self}");
        if self.succeeded() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }

    fn succeeded(&self) -> bool {
        self.count(FAILED) == 0
    }

    fn count(&self, wanted: &str) -> usize {
        let outcomes = self.rows.iter().map(|(_, outcome, _)| outcome);
        outcomes.filter(|outcome| status(outcome) == wanted).count()
    }
}

const PASSED: &str = "passed";
const SKIPPED: &str = "skipped";
const FAILED: &str = "FAILED";

fn status(outcome: &Outcome) -> &'static str {
    match outcome {
        Ok(()) => PASSED,
        Err(Stop::Skipped(_)) => SKIPPED,
        Err(Stop::Failed(_)) => FAILED,
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "== Summary")?;
        for (name, outcome, time) in &self.rows {
            writeln!(f, "{:<7} {:>6.1} s  {name}", status(outcome), time.as_secs_f64())?;
            if let Err(stop) = outcome {
                writeln!(f, "{:20}{stop}", "")?;
            }
        }
        let [passed, skipped, failed] = [PASSED, SKIPPED, FAILED].map(|kind| self.count(kind));
        let seconds: f64 = self.rows.iter().map(|row| row.2.as_secs_f64()).sum();
        write!(f, "{passed} passed, {skipped} skipped, {failed} failed in {seconds:.0} s")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_skip_is_named_and_fails_only_in_ci() {
        for ci in [false, true] {
            let mut summary = Summary::new(ci);
            summary.run("first", || Err(Stop::Skipped("no apt-get".into())));
            summary.run("second", || Ok(()));
            assert_eq!(summary.succeeded(), !ci);
            assert!(summary.to_string().contains("no apt-get"));
        }
    }

    #[test]
    fn a_later_pass_does_not_hide_a_failure() {
        let mut summary = Summary::new(false);
        summary.run("first", || Err(Stop::Failed("broken".into())));
        summary.run("second", || Ok(()));
        assert!(!summary.succeeded());
        assert!(summary.to_string().contains("1 passed, 0 skipped, 1 failed"));
    }
}
