//! A simulated device that is as hostile as hardware may be.
//!
//! Emulators have no caches and CPU drivers hide a missing transfer, so a program that forgets a
//! clean, a copy or a wait passes on both. On a [`Sim`] it reads wrong bytes, and where the
//! simulator can see the mistake it reports a [`Misuse`]. A seed makes every choice, so a
//! single-threaded run repeats exactly.
//!
//! | Hazard | What the simulator does |
//! |---|---|
//! | Fresh memory | Holds junk: all of a mirrored region, and the first 256 KiB of any other. Untouched pages cost nothing. |
//! | Late work | Runs when a wait needs it, or now and then during another call. Queues move independently, and a wait runs no more than its mark needs. |
//! | Tasks | While one awaits a mark, a thread runs that queue and then wakes it. A [stepped](Sim::stepped) device has no threads, so its runs repeat exactly too. |
//! | Caches | Maintained memory has a write-back cache. Dirty lines are evicted early, late, or over the device's data. Every line that the device writes is refilled midway, and holds junk until it is invalidated. |
//! | Exclusive memory | The host's view holds junk while the device has it, and may come back at another address. |
//! | Alignment | A region is aligned as its heap promises, and beyond that only by chance. Its device address agrees with its host pointer in the low 21 bits. |
//! | Imports | Host memory is used in place, and behind a cache all of its lines start dirty. |
//! | Metal | On its profiles, the Metal backend's own code turns each copy and fill into blits and dispatches. They run in any order, and one that Metal forbids is a misuse. |
//! | Migration | Moves nothing, but runs late and counts as a read of its range. |
//! | Failures | Injected with [`Sim::fail_call`], [`Sim::fail_randomly`] and [`Sim::lose`]. |
//!
//! The host's loads and stores are not traced. One that races the device shows up as wrong bytes
//! and not as a misuse, and a store that leaves a line unchanged does not make it dirty.
//!
//! ```
//! use hetmem_backends::sim::{Profile, Sim};
//! use hetmem_core::Memory;
//!
//! let sim = Sim::new(Profile::Noncoherent, 7);
//! let memory = Memory::new(sim.clone());
//! let queue = memory.queue()?;
//! let mut answers = memory.alloc::<u32>(16)?;
//! sim.launch(&[&answers.device_mut(.., &queue)?], |args| args.output::<u32>(0).fill(42))?;
//! assert_eq!(answers.get(15)?, 42);
//! assert_eq!(sim.misuses(), []);
//! # Ok::<(), hetmem_core::Error>(())
//! ```

mod backend;
mod cache;
mod copies;
mod faults;
mod foreign;
mod hints;
mod kernel;
mod launch;
mod machine;
mod metal;
mod pages;
mod profile;
mod queues;
mod region;
mod report;
mod run;
mod span;
mod tasks;

use std::fmt;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use hetmem_core::Align;
use hetmem_core::backend::{FaultKind, Heap, QueueId};

pub use faults::Omit;
pub use foreign::ForeignMemory;
pub use kernel::{Access, KernelArgs};
pub use launch::Argument;
pub use profile::{Profile, UnknownProfile};
pub use report::{Counters, Misuse, Rule};

use crate::metal_rules;
use machine::Machine;
use profile::Settings;

/// A simulated device. Clones share it, so a test can keep one while a memory owns another.
///
/// Each setting returns a new, untouched device, so apply settings before cloning.
#[derive(Clone)]
pub struct Sim(Arc<Shared>);

struct Shared {
    settings: Settings,
    heaps: Vec<Heap>,
    machine: Mutex<Machine>,
    /// Signalled when stalled work may be able to go on.
    changed: Condvar,
}

/// Settings.
impl Sim {
    /// A device of 8 GiB with the heaps of `profile`, whose choices all follow from `seed`.
    pub fn new(profile: Profile, seed: u64) -> Self {
        Self::build(Settings::new(profile, seed))
    }

    /// The device has `bytes` of memory, and refuses regions beyond that.
    #[must_use]
    pub fn with_capacity(self, bytes: u64) -> Self {
        self.adjust(|settings| settings.capacity = bytes)
    }

    /// At most `bytes` of host memory can be pinned beside a discrete device.
    #[must_use]
    pub fn with_host_capacity(self, bytes: u64) -> Self {
        self.adjust(|settings| settings.host_capacity = bytes)
    }

    /// No region can hold more than `bytes`.
    #[must_use]
    pub fn with_largest_region(self, bytes: u64) -> Self {
        self.adjust(|settings| settings.largest_region = bytes)
    }

    /// No byte has a device address above `address`. Addresses are never reused, and each region
    /// takes at least 2 MiB of them.
    #[must_use]
    pub fn with_last_address(self, address: u64) -> Self {
        self.adjust(|settings| settings.last_address = address)
    }

    /// The alignment of every heap, which for maintained memory is the size of a cache line.
    #[must_use]
    pub fn with_align(self, align: Align) -> Self {
        self.adjust(|settings| settings.align = align)
    }

    /// The longest pattern that the device fills with, rounded down to a power of two from 1 to
    /// 4096. The default is 4. Metal's profiles have 16, and at most that.
    #[must_use]
    pub fn with_fill_pattern(self, bytes: u32) -> Self {
        let most = if self.profile().is_metal() { metal_rules::LONGEST_PATTERN } else { 4096 };
        self.adjust(|settings| settings.fill_pattern = 1 << bytes.clamp(1, most).ilog2())
    }

    /// The device neither copies nor fills. A profile with a mirrored heap keeps its engine,
    /// since nothing else can reach that heap.
    #[must_use]
    pub fn without_copy_engine(self) -> Self {
        self.adjust(|settings| {
            if !settings.profile.is_mirrored() {
                settings.fill_pattern = 0;
            }
        })
    }

    /// The device copies straight from and to the slice of a caller that blocks, as OpenCL does.
    #[must_use]
    pub fn copying_slices(self) -> Self {
        self.adjust(|settings| settings.copies_slices = true)
    }

    /// The device cannot make one queue wait for another.
    #[must_use]
    pub fn without_ordering(self) -> Self {
        self.adjust(|settings| settings.orders = false)
    }

    /// The device cannot use host memory that it did not allocate, so that is bounced.
    #[must_use]
    pub fn without_imports(self) -> Self {
        self.adjust(|settings| settings.imports = false)
    }

    /// The driver always says that `bytes` are free, whatever the truth.
    #[must_use]
    pub fn with_reported_free(self, bytes: u64) -> Self {
        self.adjust(|settings| settings.reported_free = Some(bytes))
    }

    /// How long a wait on a [held](Self::hold) queue gives another thread to resume it before
    /// it fails with [`FaultKind::Timeout`]. The default is one second.
    #[must_use]
    pub fn with_patience(self, patience: Duration) -> Self {
        self.adjust(|settings| settings.patience = patience)
    }

    /// Work never runs by chance: only for a wait, an await, a [`drain`](Self::drain), or once its
    /// queue has been polled 32 times in a row. [`is_busy`](Self::is_busy) then shows exactly what
    /// a program did not wait for.
    #[must_use]
    pub fn lazy(self) -> Self {
        self.adjust(|settings| settings.lazy = true)
    }

    /// As [`lazy`](Self::lazy), but no thread runs the work that a task awaits: a test calls
    /// [`step`](Self::step) to take the task from one wait to the next.
    #[must_use]
    pub fn stepped(self) -> Self {
        self.lazy().adjust(|settings| settings.stepped = true)
    }

    fn adjust(self, change: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = self.0.settings;
        change(&mut settings);
        Self::build(settings)
    }

    fn build(settings: Settings) -> Self {
        Self(Arc::new(Shared {
            settings,
            heaps: settings.heaps(),
            machine: Mutex::new(Machine::new(settings.seed)),
            changed: Condvar::new(),
        }))
    }
}

/// Observation and control. None of these counts as a call.
impl Sim {
    /// The kind of device that this is.
    pub fn profile(&self) -> Profile {
        self.0.settings.profile
    }

    /// Every call and byte so far.
    pub fn counters(&self) -> Counters {
        self.lock().counters
    }

    /// The first thousand distinct misuses, oldest first. A correct program has none.
    pub fn misuses(&self) -> Vec<Misuse> {
        self.lock().misuses.to_vec()
    }

    /// Stops `queue`: none of its work runs, and none of its marks completes, until it is resumed.
    pub fn hold(&self, queue: QueueId) {
        self.lock().queues.entry(queue).held = true;
    }

    /// Lets a held queue go on, in its own time.
    pub fn resume(&self, queue: QueueId) {
        let mut machine = self.lock();
        machine.queues.entry(queue).held = false;
        self.0.changed.notify_all();
        self.attend(machine);
    }

    /// Whether a copy, fill, handover, migration or kernel on `queue` has yet to finish.
    pub fn is_busy(&self, queue: QueueId) -> bool {
        self.lock().queues.entry(queue).is_busy()
    }

    /// Runs all work that no held queue stands in the way of, as if the host had waited for it.
    pub fn drain(&self) {
        self.run_everything();
    }

    /// Makes the `nth` call from now fail with `kind`; 1 is the next. Only backend calls that
    /// can fail are counted. A failed call does nothing, and [`FaultKind::Lost`] is for good.
    /// This replaces an earlier request, and 0 just cancels it.
    pub fn fail_call(&self, nth: u64, kind: FaultKind) {
        self.lock().faults.countdown = (nth > 0).then_some((nth, kind));
    }

    /// Makes each call fail with `kind` with probability `rate`. A rate of zero stops that.
    pub fn fail_randomly(&self, rate: f64, kind: FaultKind) {
        self.lock().faults.random = (rate > 0.0).then_some((rate, kind));
    }

    /// Loses the device: unfinished work never runs, and every call that can fail says
    /// [`FaultKind::Lost`]. Every task is woken. Regions stay valid until they are released.
    pub fn lose(&self) {
        let mut machine = self.lock();
        machine.faults.lost = true;
        self.0.changed.notify_all();
        tasks::unlock_and_wake(machine);
    }
}

impl fmt::Debug for Sim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Sim").field(&self.0.settings).finish()
    }
}
