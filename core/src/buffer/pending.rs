//! The value that an operation returns when it may take time.

use core::fmt;
use core::task::Poll;

use crate::memory::Patience;
use crate::{Busy, Error, Result};

/// The work behind a [`Pending`]. Only this crate implements it.
pub trait Operation {
    /// What it gives when it is done.
    type Output;

    #[doc(hidden)]
    fn advance(&mut self, patience: Patience) -> Result<Self::Output>;
}

struct Steps<F>(F);

impl<R, F: FnMut(Patience) -> Result<R>> Operation for Steps<F> {
    type Output = R;

    #[inline]
    fn advance(&mut self, patience: Patience) -> Result<R> {
        (self.0)(patience)
    }
}

/// An operation that may take time. Like a future, it does nothing until it is driven: by
/// [`wait`](Self::wait), [`poll`](Self::poll) or [`try_now`](Self::try_now). A bad argument is
/// reported then too.
///
/// It may be dropped or forgotten at any point. Work that was submitted still runs, and later
/// accesses wait for it. A copy or a fill that stops early leaves each byte old or new.
#[must_use = "an operation does nothing until it is waited for or polled"]
pub struct Pending<O>(Result<O>);

/// An operation that starts from `state`, and calls `step` until that does not say it must wait.
#[inline]
pub fn pending<S, R>(
    state: Result<S>,
    mut step: impl FnMut(&mut S, Patience) -> Result<R>,
) -> Pending<impl Operation<Output = R>> {
    Pending(state.map(|mut state| Steps(move |patience| step(&mut state, patience))))
}

impl<O: Operation> Pending<O> {
    /// Blocks until the operation is done.
    #[inline]
    pub fn wait(self) -> Result<O::Output> {
        self.0?.advance(Patience::Block)
    }

    /// Does all that can be done without waiting. After `Ready`, polling again is an error.
    pub fn poll(&mut self) -> Poll<Result<O::Output>> {
        let operation = self.0.as_mut().map_err(|error| *error);
        match operation.and_then(|operation| operation.advance(Patience::Poll)) {
            Err(Error::Busy(Busy::InFlight | Busy::Contended)) => Poll::Pending,
            done => {
                // A second result would be a second guard on the same borrow.
                self.0 = Err(Error::Invalid("an operation is not polled after it has finished"));
                Poll::Ready(done)
            }
        }
    }

    /// Finishes the operation now or says [`Error::Busy`]. It neither waits nor asks the driver
    /// for a region, so an interrupt may call it. After `Busy` it is safe to try again.
    #[inline]
    pub fn try_now(self) -> Result<O::Output> {
        self.0?.advance(Patience::Now)
    }
}

impl<O> fmt::Debug for Pending<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending").finish_non_exhaustive()
    }
}
