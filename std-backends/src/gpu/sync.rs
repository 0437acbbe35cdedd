//! What fences and wakers are built on. The tests in `tests/threads` put a checker's in their place.

pub(crate) use std::sync::{Condvar, Mutex, MutexGuard};
pub(crate) use std::thread;
