//! Copies between buffers of two memories.

use super::check_alive;
use super::stream::{Reader, Writer};
use crate::backend::{Mark, Peer, QueueId};
use crate::coherence::Mode;
use crate::memory::books::Whereabouts;
use crate::memory::{Access, Acquire, Backed, Inspect, Patience, Queues, Window, Work, engine};
use crate::{Result, Side};

/// A copy between windows of one length in two memories.
#[derive(Debug)]
pub struct Relay<'a, To: Backed, From: Backed> {
    to: (&'a To, Window),
    from: (&'a From, Window),
    route: Option<Route<'a, To, From>>,
}

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "there is no heap to box it on")]
enum Route<'a, To: Backed, From: Backed> {
    /// Submitted from device to device, and over at this mark of the target's.
    Direct(Mark),
    ThroughHost(Writer<'a, To>, Reader<'a, From>),
}

impl<'a, To: Backed, From: Backed> Relay<'a, To, From> {
    pub fn new(target: &'a To, to: Window, source: &'a From, from: Window) -> Self {
        Self { to: (target, to), from: (source, from), route: None }
    }

    pub fn advance(&mut self, patience: Patience) -> Result<()> {
        let ((target, to), (source, from)) = (self.to, self.from);
        check_alive(target)?;
        let route = match &mut self.route {
            Some(route) => route,
            None => {
                let route = match self.is_between_devices() {
                    true => Route::Direct(self.submit_directly(patience)?),
                    false => Route::ThroughHost(Writer::new(target, to), Reader::new(source, from)),
                };
                self.route.insert(route)
            }
        };
        match route {
            Route::Direct(mark) => engine(target).reach(*mark, patience),
            Route::ThroughHost(writer, reader) => {
                reader.advance(patience, |_, piece| writer.put(piece, patience))?;
                writer.finish(patience)
            }
        }
    }

    /// Whether the host would only be in the way.
    fn is_between_devices(&self) -> bool {
        let (target, source) = (engine(self.to.0), engine(self.from.0));
        let (to, from) = (target.locate(&self.to.1), source.locate(&self.from.1));
        to.mirrored
            && to.side == Side::Device
            && from.mirrored
            && from.whereabouts == Whereabouts::Only(Side::Device)
            && target.backend().reaches(source.backend())
    }

    fn submit_directly(&self, patience: Patience) -> Result<Mark> {
        let (target, source, queue) = (engine(self.to.0), engine(self.from.0), QueueId::TRANSFERS);
        let read = source
            .acquire(&Access::device(self.from.1, Mode::Read, queue, Work::Guard), patience)?;
        let work = Work::CopyFromPeer(Peer { backend: source.backend(), queue, place: read.place });
        let written =
            target.acquire(&Access::device(self.to.1, Mode::Overwrite, queue, work), patience);
        let closed = source.fence(queue, &[read.ticket]);
        closed.and(target.fence(queue, &[written?.ticket]))
    }
}
