//! Naming and opening a backend.

use hetmem::{Config, Selector};
use hetmem_suite::Kernels;

use crate::outcome::{Failure, Report};

pub fn parse(name: &str) -> Result<Selector, String> {
    name.parse().map_err(|unknown| format!("{unknown}"))
}

/// Opens a backend, and names it and its device in the report.
pub fn open(selector: Selector, config: Config, report: &mut Report) -> Result<Kernels, Failure> {
    let kernels = selector.open(config).and_then(Kernels::new);
    let kernels =
        kernels.map_err(|error| Failure::bad_usage(format!("cannot open {selector}: {error}")))?;
    let device = kernels.memory().device();
    let name = match selector {
        Selector::Best => device.backend.to_owned(),
        named => named.to_string(),
    };
    report.line("backend", &name);
    report.field("backend", name);
    report.line("device", device.name);
    report.field("device", device.name);
    Ok(kernels)
}
