//! The checker's primitives, under the names that the backends' `sync` modules give the real ones.
#![allow(unsafe_code)]

use critical_section::CriticalSection;
pub use shuttle::sync::atomic::{AtomicBool, AtomicU32};
pub use shuttle::sync::{Condvar, Mutex, MutexGuard};

/// A critical section that other threads may take steps outside of, as other cores do.
pub fn in_section<R>(body: impl FnOnce(CriticalSection<'_>) -> R) -> R {
    shuttle::lazy_static! {
        static ref SECTION: Mutex<()> = Mutex::new(());
    }
    let _held = SECTION.lock();
    // SAFETY: what the token guards is reached only through this function, under that mutex.
    body(unsafe { CriticalSection::new() })
}

/// The checker's threads, which by themselves cannot say whether they have finished.
pub mod thread {
    use std::io;
    use std::sync::Arc;
    use std::time::Duration;

    use shuttle::thread::{self, Thread};
    pub use shuttle::thread::{ThreadId, current};

    pub struct Builder;

    #[derive(Debug)]
    pub struct JoinHandle<T> {
        inner: thread::JoinHandle<T>,
        /// The thread holds a clone for as long as it runs.
        running: Arc<()>,
    }

    impl Builder {
        pub fn new() -> Self {
            Self
        }

        pub fn name(self, _: String) -> Self {
            self
        }

        pub fn spawn<T: Send + 'static>(
            self,
            body: impl FnOnce() -> T + Send + 'static,
        ) -> io::Result<JoinHandle<T>> {
            let running = Arc::new(());
            let held = Arc::clone(&running);
            Ok(JoinHandle { inner: thread::spawn(move || (body(), held).0), running })
        }
    }

    impl<T> JoinHandle<T> {
        pub fn thread(&self) -> &Thread {
            self.inner.thread()
        }

        pub fn is_finished(&self) -> bool {
            Arc::strong_count(&self.running) == 1
        }

        pub fn join(self) -> thread::Result<T> {
            self.inner.join()
        }
    }

    pub fn sleep(_: Duration) {
        thread::yield_now();
    }
}
