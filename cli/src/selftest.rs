//! `hetmem selftest`: the backend suite, then a few figures and ratios.

use hetmem::{Config, Selector};
use hetmem_suite::figures::{self, Comparison};
use hetmem_suite::{Kernels, Status};
use serde_json::{Value, json};

use crate::backend;
use crate::outcome::{Outcome, Report};

#[derive(clap::Args)]
pub struct Args {
    /// The backend to check: best, or one that `hetmem info` lists, such as cuda or sim:jetson
    #[arg(long, value_name = "B", value_parser = backend::parse, default_value = "best")]
    backend: Selector,
}

pub fn run(args: &Args, json: bool) -> Outcome {
    let mut report = Report::default();
    let kernels = backend::open(args.backend, Config::new(), &mut report)?;
    let mut failed = check(args.backend, &mut report, json);
    let mut notes = Vec::new();
    if kernels.memory().device().name.to_lowercase().contains("stand-in") {
        let note = "this device is a stand-in for the driver, so the figures mean nothing";
        report.paragraph();
        report.line("note", note);
        notes.push(note.to_owned());
    }
    report.show_progress(json);
    notes.extend(measure(&kernels, &mut report));
    report.field("notes", notes);
    report.show_progress(json);
    failed.extend(compare(&kernels, &mut report, json));
    if failed.is_empty() {
        Ok(report)
    } else {
        Err(report.fail(format!("these checks failed: {}", failed.join(", "))))
    }
}

/// Runs every check, and returns the names of those that failed.
fn check(selector: Selector, report: &mut Report, json: bool) -> Vec<String> {
    let (mut rows, mut failed, mut skipped) = (Vec::new(), Vec::new(), 0);
    report.paragraph();
    for check in hetmem_suite::checks() {
        report.show_progress(json);
        let name = check.name();
        let (status, detail) = words(&check.run(|config| Kernels::new(selector.open(config)?)));
        match status {
            "skipped" => skipped += 1,
            "failed" => failed.push(name.to_owned()),
            _ => {}
        }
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

/// A status as the report names it, and its cause. One that is not known here is a failure.
fn words(status: &Status) -> (&'static str, Option<String>) {
    match status {
        Status::Passed => ("passed", None),
        Status::Skipped(why) => ("skipped", Some(why.clone())),
        Status::Failed(why) => ("failed", Some(why.clone())),
        other => ("failed", Some(format!("{other:?}"))),
    }
}

/// Takes the figures, or gives a note on why there are none.
fn measure(kernels: &Kernels, report: &mut Report) -> Option<String> {
    let mut note = None;
    report.paragraph();
    let figures = figures::measure(kernels).unwrap_or_else(|error| {
        report.line("no figures", error);
        note = Some(format!("no figures: {error}"));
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
    note
}

/// Runs every comparison, and returns the names of those that broke. A missed target is not that.
fn compare(kernels: &Kernels, report: &mut Report, json: bool) -> Vec<String> {
    let (mut rows, mut failed) = (Vec::new(), Vec::new());
    figures::compare(kernels, |comparison| {
        if rows.is_empty() {
            report.paragraph();
        }
        rows.push(describe(&comparison, report));
        report.show_progress(json);
        if let ("failed", _) = words(&comparison.status) {
            failed.push(comparison.name);
        }
    });
    report.field("ratios", rows);
    failed
}

/// Adds a comparison's line to the text, and gives its row of the JSON.
fn describe(comparison: &Comparison, report: &mut Report) -> Value {
    let Comparison { name, peer, target, time, peer_time, .. } = comparison;
    let mut row = json!({ "name": name, "peer": peer, "target": target });
    let (status, text) = match words(&comparison.status) {
        (_, None) => {
            let ratio = comparison.ratio();
            row["ratio"] = ratio.into();
            row["seconds"] = time.as_secs_f64().into();
            row["peer_seconds"] = peer_time.as_secs_f64().into();
            let (status, aim) = match *target {
                Some(target) => {
                    (if ratio >= target { "met" } else { "missed" }, format!("target {target:.2}x"))
                }
                None => ("measured", "no target".to_owned()),
            };
            let times = format!("{time:.1?} against {peer_time:.1?} for {peer}");
            (status, format!("{ratio:>7.3}x  {aim:<12}  {times}"))
        }
        (status, Some(why)) => {
            row["detail"] = why.as_str().into();
            (status, why)
        }
    };
    report.line(status, format!("{name:<30} {text}"));
    row["status"] = status.into();
    row
}
