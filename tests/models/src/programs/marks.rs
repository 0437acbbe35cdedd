//! Writes through raw pointers, and the marks that report them.
#![allow(unsafe_code)]

use hetmem::{Contents, Error, Handle, Sharing, Side, ViewMut};

use super::acts::Stage;
use super::model::{Spot, known};

impl<H: Handle> Stage<'_, H> {
    /// Writes all of `view` behind the memory's back while both sides are current, and marks it.
    pub fn write_and_mark(
        &mut self,
        view: &mut ViewMut<'_, u8, H>,
        spot: Spot,
        side: Side,
        queue: u8,
        contents: Contents,
    ) -> Option<()> {
        let (queue, judge) = (self.queue(queue), &mut *self.judge);
        // A movable buffer's addresses are good only while a guard lives.
        if judge.setup.pressed {
            return None;
        }
        let exclusive = judge.of(spot).sharing == Sharing::Exclusive;
        let new = judge.fresh_bytes(spot.len);
        judge.store(spot, &[], true);
        let marked = match side {
            Side::Host => {
                let pointer = judge.accept(view.write(..))?.as_mut_ptr();
                if !exclusive {
                    judge.accept(view.synchronize().wait())?;
                }
                // SAFETY: the view is borrowed uniquely, and the device has finished with it. Its
                // host address holds, since it was neither handed over nor released.
                unsafe { pointer.copy_from(new.as_ptr(), new.len()) };
                judge.insist(|| view.mark_host_dirty(.., contents))
            }
            Side::Device => {
                let address = judge.accept(view.device_mut(.., queue))?.address().unwrap_or(0);
                if !exclusive {
                    judge.accept(view.synchronize().wait())?;
                }
                // SAFETY: the queue follows all earlier work on the range, and nothing else
                // touches it before the mark records a fence.
                unsafe { judge.write_raw(queue.id(), address, new.clone()) }?;
                judge.insist(|| view.mark_device_dirty(.., contents, queue).map(drop))
            }
        };
        ensure!(marked.is_ok() || judge.may_be_lost, "a mark of current bytes failed: {marked:?}");
        judge.store(spot, &known(&new), true);
        Some(())
    }

    /// Marks `view` on `side` while the other side is newer.
    pub fn mark_contested(
        &mut self,
        view: &mut ViewMut<'_, u8, H>,
        spot: Spot,
        side: Side,
        queue: u8,
    ) -> Option<()> {
        let (queue, judge) = (self.queue(queue), &mut *self.judge);
        if judge.of(spot).sharing == Sharing::Coherent {
            return None;
        }
        judge.store(spot, &[], true);
        let marked = match side {
            Side::Host => {
                drop(judge.accept(view.device_mut(.., queue))?);
                view.mark_host_dirty(.., Contents::Keep)
            }
            Side::Device => {
                judge.accept(view.write(..))?;
                view.mark_device_dirty(.., Contents::Keep, queue).map(drop)
            }
        };
        judge.refused(marked, |error| matches!(error, Error::WouldLoseData { .. }));
        Some(())
    }
}
