//! Streams as queues, and the ordering between them and other streams.

use std::any::Any;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use cudarc::driver::CudaStream;
use hetmem_core::backend::{Fault, QueueId};

use super::baton::{Baton, Legs};
use super::context::{Context, Event, Stream};
use super::driver::refusal;
use super::{Cuda, lock};
use crate::gpu::timeline::Watched;

/// The handle that names a different stream on each thread.
const PER_THREAD: usize = 2;

/// Shares the user's stream, if it is fit for use.
pub(super) fn adopt(context: &Context, native: &dyn Any) -> Result<Stream, Fault> {
    let refuse = |cause| Err(refusal("adopting a queue", cause));
    match native.downcast_ref::<Arc<CudaStream>>() {
        None => refuse("it is not an Arc<CudaStream>"),
        Some(stream) if !context.is(stream.context()) => refuse("it belongs to another context"),
        Some(stream) if stream.cu_stream().addr() == PER_THREAD => {
            refuse("the per-thread stream is a different stream on each thread")
        }
        Some(stream) => Ok(context.stream(Arc::clone(stream))),
    }
}

#[derive(Debug)]
pub(super) struct Queue {
    pub(super) stream: Stream,
    /// It outlives the streams that come and go at this index.
    pub(super) timeline: Arc<Watched<Event>>,
    /// Work that kernel arguments may have taken to other streams, and that fences must cover,
    /// with each argument's address.
    pub(super) away: Mutex<Vec<(Legs, u64)>>,
    /// Spare batons. They stay with one queue, which already follows whatever their events hold.
    #[expect(clippy::vec_box, reason = "a baton on loan must not move")]
    pub(super) batons: Mutex<Vec<Box<Baton>>>,
}

impl Queue {
    /// A graph would swallow the work, and a fence with it.
    fn refuse_capture(&self) -> Result<(), Fault> {
        match self.stream.is_capturing()? {
            true => Err(refusal("submitting work", "its stream is being captured into a graph")),
            false => Ok(()),
        }
    }

    /// Makes the stream follow the chosen part of the work that is away.
    pub(super) fn rejoin(&self, chosen: impl Fn(&&(Legs, u64)) -> bool) -> Result<(), Fault> {
        let away = lock(&self.away);
        // SAFETY: a baton is taken off the list before it is reused or dropped.
        away.iter().filter(chosen).try_for_each(|(legs, _)| unsafe { legs.rejoin(&self.stream) })
    }
}

/// The open queues, by index.
#[derive(Debug, Default)]
pub(super) struct Queues(RwLock<Vec<Option<Arc<Queue>>>>);

impl Queues {
    pub(super) fn get(&self, id: QueueId) -> Result<Arc<Queue>, Fault> {
        self.with(id, |queue| Ok(Arc::clone(queue)))
    }

    /// The index is not reopened meanwhile: a value on the old stream could be reached ahead of
    /// lower ones on the new.
    pub(super) fn record(&self, id: QueueId) -> Result<u64, Fault> {
        self.with(id, |queue| {
            queue.refuse_capture()?;
            queue.rejoin(|_| true)?;
            queue.timeline.record(&queue.stream)
        })
    }

    fn with<R>(
        &self,
        id: QueueId,
        call: impl FnOnce(&Arc<Queue>) -> Result<R, Fault>,
    ) -> Result<R, Fault> {
        let table = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let queue = table.get(id.index()).and_then(Option::as_ref);
        call(queue.ok_or(refusal("finding a queue", "it was never opened"))?)
    }

    pub(super) fn open(&self, id: QueueId, stream: Stream) {
        // This also keeps the old stream from being destroyed under the lock.
        let earlier = self.get(id).ok();
        let timeline = earlier.as_ref().map(|queue| Arc::clone(&queue.timeline));
        let timeline = timeline.unwrap_or_else(|| Arc::new(Watched::new()));
        let mut table = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if table.len() <= id.index() {
            table.resize(id.index() + 1, None);
        }
        let (away, batons) = Default::default();
        table[id.index()] = Some(Arc::new(Queue { stream, timeline, away, batons }));
    }

    /// Ends the threads that wake tasks, which a leaked queue would keep.
    pub(super) fn stop_watching(&mut self) {
        let table = self.0.get_mut().unwrap_or_else(PoisonError::into_inner);
        table.iter().flatten().for_each(|queue| queue.timeline.close());
    }

    /// Keeps every stream from ever being destroyed.
    pub(super) fn leak(&mut self) {
        std::mem::forget(std::mem::take(self));
    }
}

impl Cuda {
    /// Binds the context, and finds a queue.
    pub(super) fn enter(&self, id: QueueId) -> Result<Arc<Queue>, Fault> {
        self.context.bind()?;
        self.queues.get(id)
    }

    /// The same, for adding to a queue.
    pub(super) fn submit_to(&self, id: QueueId) -> Result<Arc<Queue>, Fault> {
        let queue = self.enter(id)?;
        queue.refuse_capture().map(|()| queue)
    }

    /// Makes later work on `follower`, of any context, start after the work so far on `leader`,
    /// which is of this one. Leaves the follower's context bound.
    pub(super) fn join(&self, follower: &CudaStream, leader: &CudaStream) -> Result<(), Fault> {
        // A wait keeps what the event had captured, so one event serves for all.
        let mut event = lock(&self.junction);
        self.context.bind()?;
        event.capture(leader)?;
        if !self.context.is(follower.context()) {
            self.context_of(follower).bind()?;
        }
        event.hold_back(follower)
    }

    pub(super) fn context_of(&self, stream: &CudaStream) -> Context {
        Context { driver: self.context.driver, native: Arc::clone(stream.context()) }
    }
}
