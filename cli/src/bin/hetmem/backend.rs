//! Naming and opening a backend.

use hetmem::{Config, Selector};
use hetmem_suite::Kernels;

use crate::outcome::{Failure, Report};

/// Backends that people ask for, and that this build does not have.
pub const LACKING: [&str; 1] = ["metal"];

pub fn parse(name: &str) -> Result<Selector, String> {
    let is_named = |lacking: &&str| lacking.eq_ignore_ascii_case(name.trim());
    name.parse().map_err(|unknown| match LACKING.into_iter().find(is_named) {
        Some(lacking) => {
            format!("this build has no {lacking} backend; `hetmem info` lists those that it has")
        }
        None => format!("{unknown}"),
    })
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
