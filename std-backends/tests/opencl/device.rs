//! How a test finds an OpenCL device, or says that it skipped.

use std::io::{self, Write};
use std::{env, thread};

use crate::FaultKind;
use crate::opencl::{OpenCl, OpenOptions};

/// The best device. There must be one if `HETMEM_REQUIRE_OPENCL` is set.
pub fn open_or_skip(options: &OpenOptions) -> Option<OpenCl> {
    let opened = options.open().inspect_err(|fault| {
        assert_eq!(fault.kind, FaultKind::Absent, "{fault}");
        assert!(env::var_os("HETMEM_REQUIRE_OPENCL").is_none(), "{fault}");
        skip(&fault.to_string());
    });
    opened.ok()
}

pub fn skip(why: &str) {
    // Written directly, because the harness hides what a passing test prints.
    let line = format!("skipped {}: {why}\n", thread::current().name().unwrap_or("a test"));
    io::stderr().write_all(line.as_bytes()).unwrap();
}
