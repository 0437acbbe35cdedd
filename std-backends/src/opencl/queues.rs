//! Command queues, and the markers that fence them.

use std::any::Any;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, RwLock, RwLockReadGuard};
use std::{array, fmt, mem, ptr};

use hetmem_core::backend::{Fault, QueueId};
use opencl3::command_queue::{self as cl, CommandQueue};
use opencl3::context::Context;
use opencl3::device::Device;
use opencl3::event::{CL_COMPLETE, Event, retain_event};
use opencl3::types::{cl_command_queue, cl_event};

use super::driver::{During, Owned, enqueue, fault, lost, refusal};
use super::rect::Scratch;
use crate::timeline::{self, Watched};

/// Makes an in-order queue.
pub(super) fn create(context: &Context, device: Device) -> Result<Owned<CommandQueue>, Fault> {
    let dimensions = device.max_work_item_dimensions().during("clGetDeviceInfo")?;
    // SAFETY: the device belongs to the context. This is the one call that 1.2 and 3.0 both have.
    let queue = unsafe { cl::create_command_queue(context.get(), device.id(), 0) };
    let queue = queue.during("clCreateCommandQueue")?;
    Ok(Owned::new(CommandQueue::new(queue, dimensions)))
}

/// Retains the user's queue, if it is fit for use.
pub(super) fn adopt(context: &Context, device: Device, native: &dyn Any) -> Result<Native, Fault> {
    const QUERY: &str = "clGetCommandQueueInfo";
    let refuse = |cause| Err(refusal("adopting a queue", cause));
    let Some(queue) = native.downcast_ref::<CommandQueue>() else {
        return refuse("it is not an opencl3 CommandQueue");
    };
    if queue.context().during(QUERY)? != context.get() {
        return refuse("it belongs to another context");
    }
    if queue.device().during(QUERY)? != device.id() {
        return refuse("it belongs to another device");
    }
    if queue.properties().during(QUERY)? & cl::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0 {
        return refuse("it runs its commands out of order");
    }
    // SAFETY: the borrowed queue is live, and the new reference is owned at once.
    unsafe { cl::retain_command_queue(queue.get()) }.during("clRetainCommandQueue")?;
    let dimensions = queue.max_work_item_dimensions();
    let queue = Arc::new(Owned::new(CommandQueue::new(queue.get(), dimensions)));
    Ok(Native { queue, last: Mutex::new(Last::Unknown) })
}

/// A command queue, and what is known of its last command.
///
/// A marker is a command too, and delays a waiter by some microseconds. So where the last command
/// is sure to be a copy of the backend's, that copy's event serves as the fence.
#[derive(Debug)]
pub(super) struct Native {
    queue: Arc<Owned<CommandQueue>>,
    /// Locked while a command is submitted, so that it stays true.
    last: Mutex<Last>,
}

#[derive(Debug)]
enum Last {
    Copy(Marker),
    Other,
    /// The program has had the queue, and may add to it at any time.
    Unknown,
}

impl Native {
    /// A queue that only the backend has.
    pub(super) fn new(queue: Owned<CommandQueue>) -> Self {
        Self { queue: Arc::new(queue), last: Mutex::new(Last::Other) }
    }

    /// The queue, for the program's own commands.
    pub(super) fn share(&self) -> Arc<Owned<CommandQueue>> {
        *self.last() = Last::Unknown;
        Arc::clone(&self.queue)
    }

    /// The queue, for a command that its caller waits for, and so needs no fence.
    pub(super) fn blocking(&self) -> cl_command_queue {
        self.queue.get()
    }

    /// Submits any commands that do not block.
    pub(super) fn submit<R>(&self, commands: impl FnOnce(&CommandQueue) -> R) -> R {
        let mut last = self.last();
        last.take_copy();
        commands(&self.queue)
    }

    /// Submits one copy, which is given the pointer for its event, or null.
    pub(super) fn submit_copy(
        &self,
        copy: impl FnOnce(&CommandQueue, *mut cl_event) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let (mut last, mut event) = (self.last(), ptr::null_mut());
        if matches!(*last, Last::Unknown) {
            return copy(&self.queue, ptr::null_mut());
        }
        copy(&self.queue, &raw mut event)?;
        *last = Last::Copy(Marker(Owned::new(Event::new(event))));
        Ok(())
    }

    fn last(&self) -> MutexGuard<'_, Last> {
        self.last.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Last {
    fn take_copy(&mut self) -> Option<Marker> {
        match mem::replace(self, Self::Other) {
            Self::Copy(event) => return Some(event),
            unchanged => *self = unchanged,
        }
        None
    }
}

/// One index of the table. Its timeline outlives the native queues that come and go.
#[derive(Debug)]
pub(super) struct Queue {
    native: RwLock<Native>,
    pub(super) timeline: Watched<Marker>,
    pub(super) scratch: Scratch,
}

impl Queue {
    pub(super) fn native(&self) -> RwLockReadGuard<'_, Native> {
        self.native.read().unwrap_or_else(PoisonError::into_inner)
    }
}

type Level<T> = [OnceLock<Box<T>>; 256];

/// The open queues, by the two bytes of their index. Entries never move, so finding one takes no
/// lock.
pub(super) struct Queues(Box<Level<Level<Queue>>>);

impl Queues {
    pub(super) fn new() -> Self {
        Self(empty_level())
    }

    pub(super) fn get(&self, id: QueueId) -> Result<&Queue, Fault> {
        let [high, low] = id.0.to_be_bytes().map(usize::from);
        match self.0[high].get().and_then(|level| level[low].get()) {
            Some(queue) => Ok(queue),
            None => Err(refusal("finding a queue", "it was never opened")),
        }
    }

    pub(super) fn open(&self, id: QueueId, native: Native) {
        let [high, low] = id.0.to_be_bytes().map(usize::from);
        let entry = &self.0[high].get_or_init(empty_level)[low];
        // The core opens an index on one thread at a time.
        match entry.get() {
            Some(queue) => *queue.native.write().unwrap_or_else(PoisonError::into_inner) = native,
            None => {
                let (timeline, scratch) = (Watched::new(), Scratch::default());
                _ = entry.set(Box::new(Queue { native: RwLock::new(native), timeline, scratch }));
            }
        }
    }
}

fn empty_level<T>() -> Box<Level<T>> {
    Box::new(array::from_fn(|_| OnceLock::new()))
}

impl fmt::Debug for Queues {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let levels = self.0.iter().filter_map(OnceLock::get);
        let queues = levels.flat_map(|level| level.iter().filter_map(OnceLock::get));
        f.debug_list().entries(queues).finish()
    }
}

/// The event of a marker or of a copy. It has been flushed by the time that it is in a timeline.
#[derive(Debug)]
pub(super) struct Marker(Owned<Event>);

impl Marker {
    /// Another reference to its event.
    pub(super) fn share(&self) -> Result<Owned<Event>, Fault> {
        // SAFETY: the event is live, and the new reference is owned at once.
        unsafe { retain_event(self.0.get()) }.during("clRetainEvent")?;
        Ok(Owned::new(Event::new(self.0.get())))
    }

    /// Makes later work on `queue` start after this marker.
    pub(super) fn hold_back(&self, queue: &CommandQueue) -> Result<(), Fault> {
        // SAFETY: the queue and the event are live, and of one context.
        unsafe { enqueue!(clEnqueueBarrierWithWaitList(queue.get()), after & [self.0.get()]) }
    }
}

impl timeline::Event for Marker {
    type Queue = Native;

    fn record(native: &Native) -> Result<Self, Fault> {
        let queue = native.queue.get();
        let mark = || {
            // SAFETY: the queue is live, and the wait list is empty.
            let event = unsafe { cl::enqueue_marker_with_wait_list(queue, 0, ptr::null()) };
            Ok(Self(Owned::new(Event::new(event.during("clEnqueueMarkerWithWaitList")?))))
        };
        // The lock spans the marker, or a copy could slip in before it and become the next fence.
        let marker = native.last().take_copy().map_or_else(mark, Ok::<_, Fault>)?;
        cl::flush(queue).during("clFlush").map_err(lost)?;
        Ok(marker)
    }

    fn is_done(&self) -> Result<bool, Fault> {
        match self.0.command_execution_status().during("clGetEventInfo")?.0 {
            code if code < 0 => Err(fault("a queued command", code)),
            status => Ok(status == CL_COMPLETE),
        }
    }

    fn wait(&self) -> Result<(), Fault> {
        let outcome = self.0.wait().during("clWaitForEvents");
        // The wait says only that something failed. The status says what.
        outcome.map_err(|fault| self.is_done().err().unwrap_or(fault))
    }
}
