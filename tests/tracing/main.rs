//! Recording a trace, and running from a plan.

mod ledger;
mod planned;
mod recording;
mod sinks;

use std::sync::{Arc, Mutex};

use hetmem::sim::{Profile, Sim};
use hetmem::trace::{Event, Kind};
use hetmem::{Handle, Memory};

fn open(profile: Profile, seed: u64) -> (Sim, Memory) {
    let sim = Sim::new(profile, seed);
    (sim.clone(), Memory::new(sim))
}

/// The events of a memory, each by way of its line.
struct Tape(Arc<Mutex<Vec<String>>>);

impl Tape {
    fn of(memory: &impl Handle) -> Self {
        let lines = Arc::<Mutex<Vec<String>>>::default();
        let shared = lines.clone();
        let sink = move |event: &Event| shared.lock().unwrap().push(event.to_string());
        memory.start_recording(Arc::new(sink)).unwrap();
        Self(lines)
    }

    /// Those since the last call, in order.
    fn take(&self) -> Vec<Event> {
        let mut events = parse(&std::mem::take(&mut *self.0.lock().unwrap()).join("\n"));
        events.sort_by_key(|event| event.sequence);
        events
    }

    fn kinds(&self) -> Vec<Kind> {
        self.take().iter().map(|event| event.kind).collect()
    }
}

fn parse(trace: &str) -> Vec<Event> {
    trace.lines().map(|line| Event::parse(line).unwrap().unwrap()).collect()
}

fn names(events: &[Event]) -> String {
    events.iter().map(|event| event.kind.name()).collect::<Vec<_>>().join(" ")
}
