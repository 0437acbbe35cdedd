//! `hetmem selftest`: the backend suite, then a few figures.

use hetmem::{Config, Selector};
use hetmem_suite::{Kernels, Status};
use serde_json::json;

use crate::backend;
use crate::outcome::{Outcome, Report};

#[derive(clap::Args)]
pub struct Args {
    /// best, cpu, opencl, opencl:mirrored or sim:PROFILE
    #[arg(long, value_name = "B", value_parser = backend::parse, default_value = "best")]
    backend: Selector,
}

pub fn run(args: &Args) -> Outcome {
    let mut report = Report::default();
    let kernels = backend::open(args.backend, Config::new(), &mut report)?;
    let failed = check(args.backend, &mut report);
    measure(&kernels, &mut report);
    if failed.is_empty() {
        Ok(report)
    } else {
        Err(report.fail(format!("these checks failed: {}", failed.join(", "))))
    }
}

/// Runs every check, and returns the names of those that failed.
fn check(selector: Selector, report: &mut Report) -> Vec<&'static str> {
    let (mut rows, mut failed, mut skipped) = (Vec::new(), Vec::new(), 0);
    report.paragraph();
    for check in hetmem_suite::checks() {
        let name = check.name();
        let (status, detail) = match check.run(&|config| Kernels::new(selector.open(config)?)) {
            Status::Passed => ("passed", None),
            Status::Skipped(why) => {
                skipped += 1;
                ("skipped", Some(why.to_owned()))
            }
            Status::Failed(why) => {
                failed.push(name);
                ("failed", Some(why))
            }
        };
        match &detail {
            Some(detail) => report.line(status, format!("{name}: {detail}")),
            None => report.line(status, name),
        }
        rows.push(json!({ "name": name, "status": status, "detail": detail }));
    }
    let passed = rows.len() - failed.len() - skipped;
    report.paragraph();
    report.line("checks", format!("{passed} passed, {skipped} skipped, {} failed", failed.len()));
    report.field("checks", rows);
    failed
}

fn measure(kernels: &Kernels, report: &mut Report) {
    report.paragraph();
    let figures = hetmem_suite::measure(kernels).unwrap_or_else(|error| {
        report.line("no figures", error);
        report.field("benchmark_error", error.to_string());
        Vec::new()
    });
    let mut rows = Vec::new();
    for figure in figures {
        report.line(
            "measured",
            format!("{:<20} {:>10.1} {}", figure.name, figure.value, figure.unit),
        );
        rows.push(json!({ "name": figure.name, "value": figure.value, "unit": figure.unit }));
    }
    report.field("benchmarks", rows);
}
