//! A trace must account for the statistics, and reach every kind of sink whole.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::{env, fs, process, thread};

use hetmem::trace::{Event, File, Kind, Ring, Sink};
use hetmem::{Error, Handle, StdLock, Transfers};

use super::execute::World;
use super::ledger::{Ledger, bytes_in};
use super::ops::Recording;

/// So few events that a step often has more.
const KEPT: usize = 4;

/// Passes each event to one sink of each kind.
struct Tee {
    events: Mutex<Vec<Event>>,
    ring: Ring<KEPT, StdLock>,
    file: Option<File>,
}

impl Sink for Tee {
    fn record(&self, event: &Event) {
        self.events.lock().unwrap().push(*event);
        self.ring.record(event);
        self.file.iter().for_each(|file| file.record(event));
    }

    fn now(&self) -> Option<u64> {
        self.file.as_ref().map_or(self.ring.now(), File::now)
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
        // A trace does not say what a buffer that was evicted before it began will reserve.
        let Some(recording) = recording.filter(|_| memory.stats().moves.evictions == 0) else {
            return;
        };
        let file = (recording == Recording::InFile).then(|| File::create(path()).unwrap());
        let tee = Arc::new(Tee { events: Mutex::default(), ring: Ring::with_clock(|| 7), file });
        let begun = memory.record(tee.clone());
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
        // No event tells of the bytes that a buffer takes over from its arena, or of the place that
        // a move under way holds as pending.
        let (traced, counted) = (ledger.bytes(), bytes_in(stats));
        let is_exact =
            [!self.planned.was_ceded, !self.planned.was_ceded && !self.judge.setup.pressed, true];
        let agree =
            |at: usize| traced[at] == counted[at] || (!is_exact[at] && traced[at] < counted[at]);
        ensure!(
            (0..3).all(agree),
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
        let notice = lost.last().map(|last| Event {
            time: None,
            kind: Kind::Dropped { count: lost.len() as u64 },
            ..*last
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
