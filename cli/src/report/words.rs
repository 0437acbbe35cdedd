//! Numbers and names as they stand in sentences.

use crate::size;
use crate::trace::{Block, Format, Trace, quoted};

/// A count with its noun: `1 block`, `2,048 blocks`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    let mut digits = number.to_string();
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    let ending = match number {
        1 => "",
        _ if noun.ends_with("ch") => "es",
        _ => "s",
    };
    format!("{digits} {noun}{ending}")
}

pub fn bytes(bytes: impl Into<u128>) -> String {
    size::rounded(bytes.into())
}

pub fn percent(part: u128, whole: u128) -> String {
    let share = 100.0 * part as f64 / whole.max(1) as f64;
    // Only the whole is 100%.
    let share = if part < whole { share.min(99.9) } else { share };
    format!("{share:.*}%", if (9.95..99.5).contains(&share) || part == whole { 0 } else { 1 })
}

pub fn name(block: &Block) -> String {
    match &block.label {
        Some(label) => format!("{} (block {})", quoted(label), block.id.escape_debug()),
        None => format!("block {}", quoted(&block.id).trim_matches('"')),
    }
}

/// What a trace's time counts.
pub fn clock(trace: &Trace) -> &'static str {
    if trace.format() == Format::Lifetimes { "time" } else { "event" }
}
