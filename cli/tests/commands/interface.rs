//! The flags and JSON keys that scripts rely on. A release may add to them, and nothing else.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{Folder, SMALL, json_of};

/// What every subcommand says of a trace that it could read.
pub const TRACE: &str = "allocations:number empty_allocations:number file:text format:text \
    lost_events:number ok:bool peak_bytes:number notes:list";

/// Compares each key, as `path:type`, with those in `expected`. A null stands for any type.
#[track_caller]
pub fn assert_keys(object: &Value, expected: &[&str]) {
    let mut found = BTreeSet::new();
    add_keys(object, "", &mut found);
    let expected = expected.iter().flat_map(|keys| keys.split_whitespace());
    let expected: BTreeSet<_> = expected.map(|key| key.split_once(':').unwrap()).collect();
    let paths: BTreeSet<_> = found.iter().map(|(path, _)| path.as_str()).collect();
    assert_eq!(paths, expected.iter().map(|(path, _)| *path).collect());
    for (path, kind) in &found {
        assert!(*kind == "null" || expected.contains(&(path, kind)), "{path} is a {kind}");
    }
}

fn add_keys(object: &Value, prefix: &str, keys: &mut BTreeSet<(String, &'static str)>) {
    for (key, value) in object.as_object().into_iter().flatten() {
        let (kind, children) = match value {
            Value::Null => ("null", &[][..]),
            Value::Bool(_) => ("bool", &[][..]),
            Value::Number(_) => ("number", &[][..]),
            Value::String(_) => ("text", &[][..]),
            Value::Array(rows) => ("list", &rows[..]),
            Value::Object(_) => ("object", std::slice::from_ref(value)),
        };
        keys.insert((format!("{prefix}{key}"), kind));
        children.iter().for_each(|child| add_keys(child, &format!("{prefix}{key}."), keys));
    }
}

#[test]
fn each_subcommand_keeps_its_flags() {
    let folder = Folder::with("");
    for (subcommand, expected) in [
        ("info", ""),
        ("selftest", "--backend <B> [default: best]"),
        (
            "replay",
            "--arena <BYTES> --align <BYTES> [default: 256] --placements <OUT.csv> --backend <B> \
             --budget <BYTES> --movable --snapshot-device <N>",
        ),
        (
            "plan",
            "--capacity <BYTES> --align <BYTES> [default: 1] --time <SECONDS> [default: 10] \
             -o, --output <OUT.csv> --rust <OUT.rs> --snapshot-device <N>",
        ),
        ("report", "-o, --output <OUT.html> --time <SECONDS> [default: 1] --snapshot-device <N>"),
    ] {
        let help =
            String::from_utf8(folder.command(subcommand, "-h").output().unwrap().stdout).unwrap();
        let mut flags = Vec::new();
        for line in help.lines().map(str::trim) {
            flags.extend(line.split("  ").next().filter(|_| line.starts_with('-')));
            flags.extend(line.find("[default").map(|at| &line[at..]));
        }
        assert_eq!(flags.join(" "), format!("{expected} --json -h, --help").trim_start());
    }
}

#[test]
fn the_subcommands_that_read_a_trace_keep_their_keys() {
    let placed = "align_bytes:number arena_bytes:number fits:bool";
    let planned =
        "capacity_bytes:number lower_bound_bytes:number optimal:bool seconds:number status:text";
    let reported = "addresses:text failures:number output:text peak_reserved_bytes:number \
        planned_bytes:number findings:list findings.kind:text findings.level:text \
        findings.text:text findings.title:text";
    let (misfit, error) = ("fragmented:bool id:text line:number", "error:text");
    let folder = Folder::with(SMALL);
    for (subcommand, arguments, status, keys) in [
        ("replay", "t.csv", 0, &[TRACE, placed, "high_water_bytes:number"][..]),
        ("replay", "t.csv --arena 512", 1, &[TRACE, placed, misfit, error]),
        ("plan", "t.csv --capacity 600", 0, &[TRACE, placed, planned]),
        ("plan", "t.csv --capacity 599", 1, &[TRACE, placed, planned, error]),
        ("report", "t.csv -o t.html", 0, &[TRACE, reported]),
        ("report", "none -o t.html", 2, &["ok:bool file:text line:number byte:number", error]),
        ("report", "t.csv", 2, &["ok:bool", error]),
    ] {
        assert_keys(&json_of(&mut folder.command(subcommand, arguments), status), keys);
    }
}
