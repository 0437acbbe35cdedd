//! Running one check: a fresh memory, each intent in turn, and an audit.

use std::panic::{AssertUnwindSafe, catch_unwind};

use hetmem::{Align, Config, Info};

use crate::expect::{Outcome, Stop, case, equal};
use crate::trial::{BUDGET, GRANULE, REGION, Trial};
use crate::{INTENTS, Kernels};

/// Opens a new memory with these settings, on the backend that is being checked.
pub type Factory<'a> = &'a (dyn Fn(Config) -> hetmem::Result<Kernels> + Sync);

/// How a check ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Status {
    /// The backend did all that was expected.
    Passed,
    /// It did not; this says what happened, and where.
    Failed(String),
    /// The check does not apply to this backend, for this reason.
    Skipped(&'static str),
}

/// One named check. [`checks`](crate::checks()) lists them.
#[derive(Clone, Copy, Debug)]
pub struct Check {
    pub(crate) name: &'static str,
    /// Whether it applies to an intent whose buffers are like this one.
    pub(crate) applies: fn(&Info) -> bool,
    pub(crate) body: fn(&Trial<'_>) -> Outcome,
}

/// Small regions and chunks, so that small buffers cross their boundaries.
pub(crate) const CONFIG: Config = Config::new()
    .budget(BUDGET as u64)
    .region_size(REGION as u64)
    .granule(Align::at_least(GRANULE as u64))
    .split_granule(Align::at_least(GRANULE as u64))
    .staging_chunk(4 * GRANULE as u64);

impl Check {
    /// Its name, as `group::check`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Runs it on a new memory from `open`. A panic in the backend counts as a failure.
    pub fn run(&self, open: Factory<'_>) -> Status {
        match catch_unwind(AssertUnwindSafe(|| self.run_each_intent(open))) {
            Ok(Ok(())) => Status::Passed,
            Ok(Err(Stop::Failed(message))) => Status::Failed(message),
            Ok(Err(Stop::Skipped(reason))) => Status::Skipped(reason),
            Err(_) => Status::Failed("it panicked".to_owned()),
        }
    }

    fn run_each_intent(&self, open: Factory<'_>) -> Outcome {
        let kernels = open(CONFIG)?;
        let mut outcome = Err(Stop::Skipped("the device has no such memory"));
        for intent in INTENTS {
            let trial = Trial::new(&kernels, intent, open)?;
            let Some(trial) = trial.filter(|trial| (self.applies)(&trial.sample)) else {
                continue;
            };
            case(intent, || (self.body)(&trial).and_then(|()| audit(&kernels)))?;
            outcome = Ok(());
        }
        outcome
    }
}

/// Expects a memory whose buffers have all been dropped to be valid, empty and never misused.
pub(crate) fn audit(kernels: &Kernels) -> Outcome {
    let memory = kernels.memory();
    memory.validate()?;
    memory.finish().wait()?;
    memory.trim()?;
    memory.validate()?;
    let stats = memory.stats();
    equal(stats.frees, stats.allocations)?;
    for usage in [stats.device, stats.host] {
        equal((usage.used, usage.pending), (0, 0))?;
        if !memory.heaps().iter().any(|heap| heap.fixed) {
            equal(usage.reserved, 0)?;
        }
    }
    equal(kernels.misuses(), Vec::new())
}
