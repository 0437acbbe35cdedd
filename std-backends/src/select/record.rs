//! Recording a program that was not written for it.

use std::env;
use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Once};

use hetmem_core::backend::{Fault, FaultKind};
use hetmem_core::trace::{Event, FileSink, Sink};
use hetmem_core::{Memory, Result};

/// Records `memory` into the file that `HETMEM_TRACE` names, if it names one. A trace is of one
/// memory, so the second and later ones add `.2` and so on to the name.
pub(super) fn if_asked(memory: Memory) -> Result<Memory> {
    static OPENED: AtomicUsize = AtomicUsize::new(0);

    let Some(mut path) = env::var_os("HETMEM_TRACE").filter(|path| !path.is_empty()) else {
        return Ok(memory);
    };
    if let earlier @ 1.. = OPENED.fetch_add(1, Ordering::Relaxed) {
        path.push(format!(".{}", earlier + 1));
    }
    let file = FileSink::create(path).map_err(|error| {
        let cause = match error.kind() {
            io::ErrorKind::NotFound => "its folder does not exist",
            io::ErrorKind::PermissionDenied => "permission was denied",
            io::ErrorKind::IsADirectory => "it is a folder",
            _ => "",
        };
        Fault::new(FaultKind::Failed, "creating the file that HETMEM_TRACE names")
            .because(cause, error.raw_os_error().unwrap_or(0))
    })?;
    memory.start_recording(Arc::new(Unbuffered { file, complaint: Once::new() }))?;
    Ok(memory)
}

/// The program does not know to flush, and may exit or crash without dropping its memory.
struct Unbuffered {
    file: FileSink,
    complaint: Once,
}

impl Sink for Unbuffered {
    fn record(&self, event: &Event) {
        self.file.record(event);
        if let Err(error) = self.file.flush() {
            self.complaint.call_once(|| _ = writeln!(io::stderr(), "hetmem: {error}"));
        }
    }

    fn now(&self) -> Option<u64> {
        self.file.now()
    }
}
