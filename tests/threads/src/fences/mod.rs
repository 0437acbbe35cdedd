//! Scenarios for the fences and wakers of the backends. Each is one schedule.

pub mod embedded;
pub mod metal;
pub mod timeline;

use std::task::{Poll, Waker};

use hetmem::backend::{Fault, FaultKind};

use crate::sync::{Condvar, Mutex, MutexGuard};
use crate::{below, block_on, together};

const FAILURE: Fault = Fault::new(FaultKind::Failed, "some work");

/// A value that threads change, and wait for.
#[derive(Debug, Default)]
struct Board<T>(Mutex<T>, Condvar);

impl<T> Board<T> {
    fn when(&self, is_ready: impl Fn(&T) -> bool) -> MutexGuard<'_, T> {
        self.1.wait_while(self.0.lock().unwrap(), |value| !is_ready(value)).unwrap()
    }

    fn now(&self) -> MutexGuard<'_, T> {
        self.when(|_| true)
    }

    fn change<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let result = change(&mut self.now());
        self.1.notify_all();
        result
    }
}

/// One queue of a backend, as the core sees it.
trait Fences: Sync {
    fn completed(&self) -> Result<u64, Fault>;
    fn wait(&self, value: u64) -> Result<(), Fault>;
    fn wake_after(&self, value: u64, waker: &Waker) -> Result<(), Fault>;

    /// Blocks or awaits as the core does, perhaps after a task that was cancelled.
    fn reach(&self, value: u64) -> Result<(), Fault> {
        if below(4) == 0 {
            self.wake_after(value, Waker::noop())?;
        }
        if below(3) == 0 {
            return self.wait(value);
        }
        block_on(|context| match self.completed()? >= value {
            true => Poll::Ready(Ok(())),
            false => self.wake_after(value, context.waker()).map(|()| Poll::Pending)?,
        })
    }
}

#[derive(Default)]
struct Relay {
    recorded: Vec<u64>,
    finished: u64,
    reached: u64,
}

/// Three threads each record a value and wait for it. The device finishes a value only once the one
/// before has been reached, so a waiter that needs any later event to wake it is a deadlock.
///
/// The work of `failing` fails, if there is such a value, and nothing later ever finishes.
fn relay(
    fences: &impl Fences,
    failing: u64,
    record: impl Fn() -> Result<u64, Fault> + Sync,
    finish: impl Fn(u64, Result<(), Fault>) + Sync,
) {
    const THREADS: u64 = 3;
    let board = Board::<Relay>::default();
    let device = || {
        for value in 1..=THREADS.min(failing) {
            drop(board.when(|it| it.recorded.contains(&value) && it.reached == value - 1));
            board.now().finished = value;
            finish(value, if value == failing { Err(FAILURE) } else { Ok(()) });
        }
    };
    let thread = || {
        let value = record()?;
        board.change(|it| it.recorded.push(value));
        fences.reach(value)?;
        board.change(|it| {
            assert!(value <= it.finished && value < failing, "{value} is not complete");
            it.reached += 1;
        });
        Ok(())
    };
    together(0..=THREADS, |index| match index {
        0 => device(),
        _ => thread().unwrap_or_else(|fault: Fault| assert_eq!(fault.kind, FaultKind::Lost)),
    });
    assert_eq!(board.now().reached, THREADS.min(failing - 1));
}
