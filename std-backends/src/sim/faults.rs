//! Injected failures and sabotage.
#![allow(unsafe_code)]

use fastrand::Rng;
use hetmem_core::backend::{Fault, FaultKind};

use super::Sim;
use super::tasks::unlock_and_wake;

/// A step that [`Sim::omit`] leaves out while reporting success.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Omit {
    /// Cleans write nothing back.
    Clean,
    /// Invalidations drop nothing.
    Invalidate,
    /// Copies into a mirrored heap from another kind move nothing.
    Upload,
    /// Copies out of a mirrored heap into another kind move nothing.
    Download,
    /// Waits return at once.
    Wait,
    /// Queues ignore requests to wait for each other.
    Order,
}

/// # Injecting failures
impl Sim {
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
    ///
    /// **Cost:** never blocks; time grows with the tasks that are waiting.
    pub fn lose(&self) {
        let mut machine = self.lock();
        machine.faults.lost = true;
        self.0.changed.notify_all();
        unlock_and_wake(machine);
    }

    /// From now on, silently leaves out every `step`: its calls succeed and are counted, but its
    /// bytes are not. A test that still passes does not depend on that step.
    ///
    /// # Safety
    ///
    /// [`Omit::Wait`] and [`Omit::Order`] break the promise that work is complete when the backend
    /// says so. With either, no slice of the device's memory may be live during any call on this
    /// simulator, from any thread, or while a task awaits it.
    /// The other steps ask nothing of the caller.
    pub unsafe fn omit(&self, step: Omit) {
        self.lock().faults.omit(step);
    }
}

#[derive(Default)]
pub(super) struct Faults {
    pub lost: bool,
    /// How many calls remain up to and including the one that fails.
    pub countdown: Option<(u64, FaultKind)>,
    pub random: Option<(f64, FaultKind)>,
    omitted: u8,
}

impl Faults {
    pub fn omit(&mut self, step: Omit) {
        self.omitted |= 1 << step as u8;
    }

    pub fn omits(&self, step: Omit) -> bool {
        self.omitted & (1 << step as u8) != 0
    }

    pub fn check_alive(&self, call: &'static str) -> Result<(), Fault> {
        if self.lost {
            return Err(injected(FaultKind::Lost, call));
        }
        Ok(())
    }

    /// Decides whether this call fails.
    pub fn admit(&mut self, call: &'static str, rng: &mut Rng) -> Result<(), Fault> {
        self.check_alive(call)?;
        if let Some((left, _)) = &mut self.countdown {
            *left -= 1;
        }
        let due = self.countdown.take_if(|(left, _)| *left == 0);
        let drawn = self.random.filter(|(rate, _)| rng.f64() < *rate);
        match (due, drawn) {
            (Some((_, kind)), _) | (_, Some((_, kind))) => {
                self.lost = kind == FaultKind::Lost;
                Err(injected(kind, call))
            }
            (None, None) => Ok(()),
        }
    }
}

fn injected(kind: FaultKind, call: &'static str) -> Fault {
    Fault::new(kind, call).because("injected by the simulator", 0)
}
