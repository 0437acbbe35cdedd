//! The timeline of CUDA and OpenCL queues, and the thread that wakes their tasks.

use std::sync::Arc;
use std::task::{Wake, Waker};

use hetmem::backend::Fault;

use super::{Board, FAILURE, Fences, relay};
use crate::gpu::timeline::{Event, Watched};
use crate::{one_of, together};

#[derive(Debug, Default)]
struct Stream {
    submitted: u64,
    finished: u64,
    has_failed: bool,
}

#[derive(Debug)]
struct Ticket(Arc<Board<Stream>>, u64);

impl Event for Ticket {
    type Queue = Arc<Board<Stream>>;

    fn record(stream: &Self::Queue) -> Result<Self, Fault> {
        let position = stream.change(|stream| {
            stream.submitted += 1;
            stream.submitted
        });
        Ok(Self(Arc::clone(stream), position))
    }

    fn is_done(&self) -> Result<bool, Fault> {
        let stream = self.0.now();
        let is_done = stream.finished >= self.1;
        if stream.has_failed && !is_done { Err(FAILURE) } else { Ok(is_done) }
    }

    fn wait(&self) -> Result<(), Fault> {
        drop(self.0.when(|stream| stream.finished >= self.1 || stream.has_failed));
        self.is_done().map(drop)
    }
}

impl Fences for Watched<Ticket> {
    fn completed(&self) -> Result<u64, Fault> {
        (**self).completed()
    }

    fn wait(&self, value: u64) -> Result<(), Fault> {
        (**self).wait(value)
    }

    fn wake_after(&self, value: u64, waker: &Waker) -> Result<(), Fault> {
        self.wake_after(value, waker, Ticket::wait)
    }
}

/// Each waiter is woken by its own event, or by a failure.
pub fn every_waiter_is_woken() {
    let (timeline, stream) = (Watched::<Ticket>::new(), Arc::<Board<Stream>>::default());
    let finish = |value, outcome: Result<(), Fault>| {
        stream.change(|stream| match outcome {
            Ok(()) => stream.finished = value,
            Err(_) => stream.has_failed = true,
        });
    };
    relay(&timeline, one_of(&[1, 2, 3, 4, 4, 4]), || timeline.record(&stream), finish);
    drop(timeline);
    assert_eq!(Arc::strong_count(&stream), 1, "the thread has ended, and every event has gone");
}

/// The last owner may be a task's waker, which any of three threads may drop.
pub fn any_thread_may_drop_the_timeline() {
    struct Task {
        _owner: Arc<Watched<Ticket>>,
        wakes: Arc<Board<u32>>,
    }
    impl Wake for Task {
        fn wake(self: Arc<Self>) {
            self.wakes.change(|wakes| *wakes += 1);
        }
    }
    let (stream, wakes) = (Arc::<Board<Stream>>::default(), Arc::<Board<u32>>::default());
    let timeline = Arc::new(Watched::<Ticket>::new());
    together([Some(Arc::clone(&timeline)), Some(timeline), None], |timeline| {
        let Some(timeline) = timeline else {
            return (1..=2).for_each(|value| {
                drop(stream.when(|stream| stream.submitted >= value));
                stream.change(|stream| stream.finished = value);
            });
        };
        let task = Task { _owner: Arc::clone(&timeline), wakes: Arc::clone(&wakes) };
        let value = timeline.record(&stream).unwrap();
        Fences::wake_after(&*timeline, value, &Arc::new(task).into()).unwrap();
    });
    // The checker waits for the timeline's thread too, and calls it a deadlock if that never ends.
    drop(wakes.when(|&wakes| wakes == 2));
}
