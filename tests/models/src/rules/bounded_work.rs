//! Rule 8: no code of the user's runs under the lock, and neither trying nor dropping waits.
//!
//! The standard mutex would hang in each of these if it were still held.

use std::fmt;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Wake, Waker};

use hetmem::sim::Profile;
use hetmem::trace::Event;
use hetmem::{Buffer, Contents, Error, Memory, Options, PressureHandler, Result, Side};

use super::{OnDrop, lazy, on_each, paint};

/// Uses a memory whenever it is called, and counts that.
struct Meddler {
    memory: Memory,
    calls: AtomicUsize,
}

impl Meddler {
    fn new(memory: &Memory) -> Arc<Self> {
        Arc::new(Self { memory: memory.clone(), calls: AtomicUsize::new(0) })
    }

    fn meddle(&self) {
        let mut buffer = self.memory.alloc::<u8>(64).unwrap();
        buffer.write(..).unwrap().fill(9);
        self.calls.fetch_add(1, SeqCst);
    }

    fn on_drop(self: &Arc<Self>) -> impl Send + Sync + use<> {
        let meddler = Arc::clone(self);
        OnDrop(move || meddler.meddle())
    }
}

impl Wake for Meddler {
    fn wake(self: Arc<Self>) {
        self.meddle();
    }
}

impl fmt::Display for Meddler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.meddle();
        f.write_str("meddler")
    }
}

#[test]
fn a_label_and_the_drop_of_a_sink_or_a_handler_may_use_the_memory() -> Result<()> {
    let memory = Memory::new(lazy(Profile::Discrete));
    let meddler = Meddler::new(&memory);
    let (sinks, handlers) = (meddler.on_drop(), meddler.on_drop());
    memory.start_recording(Arc::new(move |_: &Event| _ = &sinks))?;
    memory.set_pressure_handler(Some(PressureHandler::new(move |_| _ = &handlers)))?;

    memory.alloc::<u8>(1)?.label(&meddler);
    memory.stop_recording();
    memory.set_pressure_handler(None)?;
    assert_eq!(meddler.calls.load(SeqCst), 3);
    memory.validate()
}

#[test]
fn an_owner_may_be_a_buffer_of_the_same_memory_and_use_it_as_it_goes() -> Result<()> {
    let sim = lazy(Profile::Coherent);
    let memory = Memory::new(sim.clone());
    let meddler = Meddler::new(&memory);
    let token = (meddler.on_drop(), memory.alloc::<u8>(64)?);
    drop::<Buffer<u8>>(super::imports::import(&sim, &memory, token)?);

    memory.reclaim()?;
    assert_eq!((meddler.calls.load(SeqCst), memory.stats().device.used), (1, 0));
    memory.validate()
}

#[test]
fn a_waker_may_use_the_memory() -> Result<()> {
    let sim = lazy(Profile::Coherent).stepped();
    let memory = Memory::new(sim.clone());
    let (queue, mut buffer, meddler) = (memory.queue()?, memory.alloc(64)?, Meddler::new(&memory));
    drop(paint(&sim, &mut buffer, &queue, 1)?);

    let waker = Waker::from(Arc::clone(&meddler));
    let reading = pin!(buffer.map(..));
    assert!(Future::poll(reading, &mut Context::from_waker(&waker)).is_pending());
    // This wait wakes the task from within the memory's own call.
    queue.finish().wait()?;
    assert_eq!((meddler.calls.load(SeqCst), buffer.get(63)?), (1, 1));
    memory.validate()
}

#[test]
fn trying_and_dropping_neither_wait_nor_grow_nor_release() {
    on_each(|sim, memory| {
        let queue = memory.queue()?;
        let dedicated = Options::plain().require(hetmem::Flags::DEDICATED);
        let (mut busy, idle) =
            (memory.alloc_with(512, dedicated)?, memory.alloc_with::<u8>(512, dedicated)?);
        let name = queue.id();
        sim.hold(name);
        drop(paint(sim, &mut busy, &queue, 1)?);
        let slow_calls = || {
            let counters = sim.counters();
            (counters.waits, counters.allocations, counters.releases)
        };
        let before = slow_calls();

        for refusal in [
            busy.map(..).try_now().err(),
            busy.map_mut(.., Contents::Discard).try_now().err(),
            busy.copy_to_slice(0, &mut [0; 8]).try_now().err(),
            busy.copy_from_slice(0, &[0; 8]).try_now().err(),
            busy.copy_within(..256, 1).try_now().err(),
            busy.fill(.., 2).try_now().err(),
            busy.ensure_on(Side::Host).try_now().err(),
            memory.request::<u8>(64 << 20, Options::plain()).try_now().err(),
            memory.finish().try_now().err(),
        ] {
            assert!(matches!(refusal, Some(Error::Busy(_))), "{refusal:?}");
        }
        drop((busy, idle, queue));
        assert_eq!(slow_calls(), before);
        sim.resume(name);
        Ok(())
    });
}
