//! The tasks that await the values of one queue, and the thread that wakes them.
//!
//! A driver's own callbacks will not do: CUDA's are skipped after an error, and no driver's may
//! call back into it, as a waker does when it drops the last owner of a buffer.

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, PoisonError};
use std::task::Waker;
use std::time::{Duration, Instant};

use hetmem_core::backend::{Fault, FaultKind};

use crate::gpu::sync::thread::{self, JoinHandle};
use crate::gpu::sync::{Condvar, Mutex, MutexGuard};

/// A cancelled task says nothing. So a newcomer that finds this many tasks wakes them all, and
/// those that still wait ask again.
pub(crate) const CROWD: usize = 64;
/// The least time between two such roll calls, so that a crowd of live tasks comes to rest.
pub(crate) const ROLL_CALL_INTERVAL: Duration = Duration::from_secs(1);
/// How long closing waits for the thread to come back from the driver.
const FAREWELL: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(crate) struct Tasks {
    /// No waker is cloned, woken or dropped under this lock, since each runs the program's code.
    roll: Mutex<Roll>,
    changed: Condvar,
}

#[derive(Debug, Default)]
pub(crate) struct Roll {
    /// Each task once, with the earliest value that it awaits.
    pub waiting: Vec<(u64, Waker)>,
    pub last_call: Option<Instant>,
    pub watcher: Option<JoinHandle<()>>,
    closed: bool,
}

impl Tasks {
    pub fn lock(&self) -> MutexGuard<'_, Roll> {
        self.roll.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds a task. The caller then checks its value again, and if need be calls `attend`.
    pub fn enrol(&self, value: u64, waker: Waker) {
        let mut roll = self.lock();
        if let Some((awaited, _)) = roll.waiting.iter_mut().find(|(_, it)| it.will_wake(&waker)) {
            // Once woken, it asks again for whatever else it awaits.
            *awaited = value.min(*awaited);
            return drop(roll);
        }
        let mut called = Vec::new();
        if roll.waiting.len() >= CROWD
            && roll.last_call.is_none_or(|last| last.elapsed() >= ROLL_CALL_INTERVAL)
        {
            roll.last_call = Some(Instant::now());
            called = std::mem::take(&mut roll.waiting);
        }
        roll.waiting.push((value, waker));
        drop(roll);
        called.into_iter().for_each(|(_, waker)| wake(waker));
    }

    /// Sees that a thread serves the tasks. The first call starts one, which runs `watch`.
    pub fn attend(
        self: &Arc<Self>,
        watch: impl FnOnce(&Self) + Send + 'static,
    ) -> Result<(), Fault> {
        let mut roll = self.lock();
        if roll.watcher.is_none() {
            let tasks = Arc::clone(self);
            let thread = thread::Builder::new().name("hetmem-waker".into());
            roll.watcher = Some(thread.spawn(move || watch(&tasks)).map_err(|error| {
                Fault::new(FaultKind::Failed, "awaiting a fence")
                    .because("no thread could be started", error.raw_os_error().unwrap_or(0))
            })?);
        }
        self.changed.notify_one();
        Ok(())
    }

    /// Ends the thread for good, and wakes every task.
    pub fn close(&self) {
        let mut roll = self.lock();
        roll.closed = true;
        let watcher = roll.watcher.take();
        drop(roll);
        self.changed.notify_one();
        // A waker may be the backend's last owner. Its thread then ends as soon as this returns.
        if let Some(watcher) = watcher.filter(|it| it.thread().id() != thread::current().id()) {
            // A lost device's event may never end. The thread owns all that it uses, so it can be left.
            let deadline = Instant::now() + FAREWELL;
            while !watcher.is_finished() && Instant::now() < deadline {
                thread::sleep(Duration::from_micros(100));
            }
            if watcher.is_finished() {
                _ = watcher.join();
            }
        }
        self.wake_up_to(u64::MAX);
    }

    /// The earliest value that a task awaits, as soon as one does. `None` once closed.
    pub fn earliest(&self) -> Option<u64> {
        let is_idle = |roll: &mut Roll| roll.waiting.is_empty() && !roll.closed;
        let roll = self.changed.wait_while(self.lock(), is_idle);
        let roll = roll.unwrap_or_else(PoisonError::into_inner);
        roll.waiting.iter().map(|&(value, _)| value).min().filter(|_| !roll.closed)
    }

    pub fn wake_up_to(&self, completed: u64) {
        let due: Vec<_> = self.lock().waiting.extract_if(.., |task| task.0 <= completed).collect();
        due.into_iter().for_each(|(_, waker)| wake(waker));
    }
}

/// One executor's panic must not strand the tasks of another.
fn wake(waker: Waker) {
    _ = panic::catch_unwind(AssertUnwindSafe(|| waker.wake()));
}
