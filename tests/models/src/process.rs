//! What the system says about this process.

/// A figure of `/proc/self/status`, such as `VmRSS` in KiB or `Threads`. Only Linux has them.
pub fn process_status(name: &str) -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let figure = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    figure.split_whitespace().next()?.parse().ok()
}
