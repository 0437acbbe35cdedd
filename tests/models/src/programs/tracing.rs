//! A trace must account for the statistics, and reach every kind of sink whole.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::{env, fs, process, thread};

use hetmem::trace::{Event, FileSink, Kind, RingSink, Sink};
use hetmem::{Error, Handle, StdLock, Transfers};

use super::execute::World;
use super::ledger::{Ledger, bytes_in};
use super::ops::Recording;

/// So few events that a step often has more.
const KEPT: usize = 4;

/// Passes each event to one sink of each kind.
struct Tee {
    events: Mutex<Vec<Event>>,
    ring: RingSink<KEPT, StdLock>,
    file: Option<FileSink>,
}

impl Sink for Tee {
    fn record(&self, event: &Event) {
        self.events.lock().unwrap().push(*event);
        self.ring.record(event);
        self.file.iter().for_each(|file| file.record(event));
    }

    fn now(&self) -> Option<u64> {
        self.file.as_ref().map_or(self.ring.now(), FileSink::now)
    }
}

pub struct Trace {
    tee: Arc<Tee>,
    ledger: Ledger,
    /// How many events the ledger has had.
    heard: usize,
    /// The transfers that were made before the recording.
    earlier: Transfers,
}

fn path() -> PathBuf {
    env::temp_dir().join(format!("hetmem-programs-{}-{:?}", process::id(), thread::current().id()))
}

impl<H: Handle + 'static> World<'_, H> {
    /// Ends the recording, and perhaps begins another.
    pub fn record(&mut self, recording: Option<Recording>) {
        let memory = &self.memories[0];
        memory.stop_recording();
        if let Some(Trace { tee, .. }) = self.trace.take() {
            let Some(tee) = Arc::into_inner(tee) else { fail!("the memory kept its sink") };
            tee.check_file();
        }
        let Some(recording) = recording else { return };
        let file = (recording == Recording::InFile).then(|| FileSink::create(path()).unwrap());
        let tee =
            Arc::new(Tee { events: Mutex::default(), ring: RingSink::with_clock(|| 7), file });
        let begun = memory.start_recording(tee.clone());
        if self.erased.is_none() {
            tee.check_file();
            return self.judge.refused(begun, |error| matches!(error, Error::Invalid(_)));
        }
        ensure!(begun.is_ok(), "recording did not begin: {begun:?}");
        let earlier = memory.stats().transfers;
        self.trace = Some(Trace { tee, ledger: Ledger::default(), heard: 0, earlier });
    }

    pub fn check_trace(&mut self) {
        let Some(Trace { tee, ledger, heard, earlier }) = &mut self.trace else { return };
        let new = tee.events.lock().unwrap()[*heard..].to_vec();
        *heard += new.len();
        for event in &new {
            ensure!(ledger.follow(event), "{event} cannot follow {ledger:?}");
        }
        let stats = self.memories[0].stats();
        let (traced, counted) = (ledger.bytes(), bytes_in(stats));
        ensure!(
            traced == counted,
            "the trace holds {traced:?} B, and the statistics {counted:?} B"
        );
        let traced =
            (earlier.bytes_to_device + ledger.to_device, earlier.bytes_to_host + ledger.to_host);
        let counted = (stats.transfers.bytes_to_device, stats.transfers.bytes_to_host);
        ensure!(traced == counted, "{traced:?} B were traced, and {counted:?} B counted");

        for event in &new {
            if let Kind::Label { text, .. } = event.kind {
                let is_given = text.as_str() == "arena" || text.as_str().starts_with("buffer ");
                ensure!(is_given, "nobody gave the label `{text}`");
            }
        }
        let (lost, kept) = new.split_at(new.len().saturating_sub(KEPT));
        let notice = lost.last().map(|last| {
            let line = format!("@hetmem/1 {} dropped count={} ;", last.sequence, lost.len());
            Event::parse(&line).unwrap().unwrap()
        });
        let drained = Vec::from_iter(tee.ring.drain());
        ensure!(
            drained.iter().eq(notice.iter().chain(kept)),
            "{:?} made {drained:?} of {new:?}",
            tee.ring
        );
    }
}

impl Tee {
    fn check_file(&self) {
        let Some(file) = &self.file else { return };
        let text = file.flush().and_then(|()| fs::read_to_string(path())).unwrap();
        fs::remove_file(path()).unwrap();
        let read = text.lines().map(|line| Event::parse(line).ok().flatten());
        ensure!(
            read.eq(self.events.lock().unwrap().iter().copied().map(Some)),
            "the file has:\n{text}"
        );
    }
}
