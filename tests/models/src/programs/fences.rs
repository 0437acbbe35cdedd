//! Fences that are kept, and reached or followed long after, when their queue may be gone.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use hetmem::{Error, Fence, Handle};

use super::execute::World;
use super::ops::Drive;

/// A fence, and whether the kernel before it has run.
#[derive(Clone)]
pub struct Milestone(Fence, Arc<AtomicBool>);

impl<H: Handle + 'static> World<'_, H> {
    pub fn fence(&mut self, queue: u8) {
        let ran = self.launch_witness(queue);
        if let Some(fence) = self.judge.accept(self.queue(queue).fence()) {
            ensure!(fence.mark().queue == self.queue(queue).id(), "{fence:?} is of another queue");
            self.milestones.push(Milestone(fence, ran));
        }
    }

    pub fn reach(&mut self, fence: u8, drive: Drive) {
        let Some(Milestone(fence, ran)) = self.milestone(fence) else { return };
        if self.judge.drive(self.memories[0].reached(fence), drive).is_some() {
            ensure!(ran.load(Relaxed), "{fence:?} was reached before its work had run");
        }
        let elsewhere = self.memories[1].reached(fence).wait();
        self.judge.refused(elsewhere, |error| *error == Error::OtherMemory);
    }

    pub fn follow(&mut self, fence: u8, queue: u8) {
        let Some(Milestone(fence, ran)) = self.milestone(fence) else { return };
        let followed = self.queue(queue).follow(fence);
        // A queue follows its own fences without a word to the device, lost or not.
        let is_own = fence.mark().queue == self.queue(queue).id();
        if (is_own && followed.is_ok()) || self.judge.accept(followed).is_some() {
            let check = move || assert!(ran.load(Relaxed), "a kernel overtook {fence:?}");
            self.judge.signal(self.queue(queue).id(), check);
        }
    }

    pub fn finish_queue(&mut self, queue: u8, drive: Drive) {
        let ran = self.launch_witness(queue);
        let finished = self.judge.driver().run(self.queue(queue).finish(), drive);
        if self.judge.accept_driven(finished, drive).is_some() {
            ensure!(ran.load(Relaxed), "a queue finished before its work had run");
        }
    }

    fn milestone(&self, index: u8) -> Option<Milestone> {
        self.milestones.get(usize::from(index) % self.milestones.len().max(1)).cloned()
    }

    fn launch_witness(&self, queue: u8) -> Arc<AtomicBool> {
        let ran = Arc::new(AtomicBool::new(false));
        let witness = ran.clone();
        self.judge.signal(self.queue(queue).id(), move || witness.store(true, Relaxed));
        ran
    }
}
