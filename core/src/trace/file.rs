//! A trace on disk.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;
use std::{format, fs};

use super::{Event, Kind, SharedSink, Sink};

/// A sink that writes to a file, with times counted from its creation. Clones share the file.
///
/// Lines are buffered until [`flush`](Self::flush), a failed allocation, or the drop of the last
/// clone. After a write has failed nothing more is written. `flush` returns that error; if nobody
/// has asked by the end, it is printed to standard error.
///
/// **Cost:** may block on the file: when it is created, flushed or dropped, and inside the call to
/// the memory whose event fills the 64 KiB buffer or is a failure. Each event takes a mutex, and
/// is formatted on the heap.
#[derive(Clone, Debug)]
pub struct FileSink {
    output: Arc<Mutex<Output>>,
    created: Instant,
}

#[derive(Debug)]
struct Output {
    path: PathBuf,
    writer: io::Result<BufWriter<fs::File>>,
    /// Whether `flush` has returned the error.
    told: bool,
}

impl FileSink {
    /// Creates the file, or empties it.
    ///
    /// # Errors
    /// If the file cannot be opened for writing.
    pub fn create(path: impl AsRef<Path>) -> io::Result<Self> {
        let writer = Ok(BufWriter::with_capacity(64 << 10, fs::File::create(&path)?));
        let output = Output { path: path.as_ref().into(), writer, told: false };
        Ok(Self { output: Arc::new(Mutex::new(output)), created: Instant::now() })
    }

    /// Writes what is buffered.
    ///
    /// # Errors
    /// If any write has failed, now or earlier, so that the file lacks events.
    pub fn flush(&self) -> io::Result<()> {
        self.output().flush()
    }

    fn output(&self) -> MutexGuard<'_, Output> {
        self.output.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Output {
    fn write(&mut self, write: impl FnOnce(&mut BufWriter<fs::File>) -> io::Result<()>) {
        if let Ok(Err(error)) = self.writer.as_mut().map(write) {
            self.writer = Err(error);
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.write(Write::flush);
        let Err(error) = &self.writer else { return Ok(()) };
        self.told = true;
        let message = format!("the trace {} is incomplete: {error}", self.path.display());
        Err(io::Error::new(error.kind(), message))
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if !self.told
            && let Err(error) = self.flush()
        {
            _ = writeln!(io::stderr(), "hetmem: {error}");
        }
    }
}

impl Sink for FileSink {
    fn record(&self, event: &Event) {
        // One write for the line, so that the file ends with a whole one if the program is killed.
        let line = format!("{event}\n");
        let mut output = self.output();
        output.write(|writer| writer.write_all(line.as_bytes()));
        // The program may be about to die of it.
        if matches!(event.kind, Kind::Failure { .. }) {
            output.write(Write::flush);
        }
    }

    fn now(&self) -> Option<u64> {
        self.created.elapsed().as_nanos().try_into().ok()
    }
}

impl From<FileSink> for SharedSink {
    fn from(file: FileSink) -> Self {
        Arc::new(file).into()
    }
}
