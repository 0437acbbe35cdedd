//! What a trace shows, in words.

mod failure;
mod movement;
mod usage;

use serde_json::{Value, json};

use super::moment::{Moment, grouped};
use super::{Study, words};
use crate::trace::{Trace, quoted};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Problem,
    Warning,
    Info,
}

impl Level {
    pub fn name(self) -> &'static str {
        match self {
            Self::Problem => "problem",
            Self::Warning => "warning",
            Self::Info => "info",
        }
    }
}

pub struct Finding {
    /// A word for programs.
    pub kind: &'static str,
    pub level: Level,
    pub title: String,
    pub text: String,
    /// The time and the buffers that show it.
    pub time: Option<i128>,
    pub buffers: Vec<usize>,
}

impl Finding {
    fn new(kind: &'static str, level: Level, title: String, text: String) -> Self {
        Self { kind, level, title, text, time: None, buffers: Vec::new() }
    }

    pub fn to_json(&self) -> Value {
        let Self { kind, level, title, text, .. } = self;
        json!({"kind": kind, "level": level.name(), "title": title, "text": text})
    }
}

/// The first is the verdict: why memory ran out, or else how high its use went. The rest follow
/// by level.
pub fn all(study: &Study<'_>) -> Vec<Finding> {
    let mut findings = vec![failure::explain(study).unwrap_or_else(|| usage::peak(study))];
    let searches = [
        usage::clash,
        gaps,
        usage::leaks,
        movement::bouncing,
        movement::idle_prefetches,
        movement::evictions,
        usage::plan,
        movement::waits,
    ];
    findings.extend(searches.into_iter().filter_map(|search| search(study)));
    findings[1..].sort_by_key(|finding| finding.level);
    findings
}

fn gaps(study: &Study<'_>) -> Option<Finding> {
    let history = study.trace.history();
    let title = match (history.lost_events, history.starts_late) {
        (0, false) => return None,
        (0, true) => "The trace's beginning is missing".to_owned(),
        (lost, _) => format!("The trace lacks {}", words::count(lost, "event")),
    };
    let text = "Blocks whose allocation is missing are not shown or counted, and blocks whose free \
                is missing seem to live too long. So the figures here may be off either way.";
    Some(Finding::new("dropped", Level::Warning, title, text.into()))
}

/// A sentence on what holds most of the live bytes, with a space before it.
fn largest_holder(trace: &Trace, moment: &Moment) -> String {
    let blocks = trace.blocks();
    let largest = moment.blocks.iter().map(|&index| &blocks[index]).rev().max_by_key(|b| b.size);
    let Some(largest) = largest else {
        return String::new();
    };
    let groups = grouped(blocks, &moment.blocks, |block| block.label.as_deref());
    let (holder, bytes) = match groups.first() {
        Some(group) if group.bytes > largest.size.into() => {
            let count = words::count(group.blocks.len(), "block");
            (format!("{}, in {count}", quoted(group.key)), group.bytes)
        }
        _ => (words::name(largest), largest.size.into()),
    };
    let (size, share) = (words::bytes(bytes), words::percent(bytes, moment.live));
    format!(" The largest holder is {holder}: {size}, or {share} of the live bytes.")
}
