//! The kernel as a closure that the simulator runs in its own time.

use hetmem::backend::{Place, QueueId};
use hetmem::sim::{Access, KernelArgs, Sim};
use hetmem::{Memory, Result};

use super::{Launcher, step};

pub fn launcher(memory: &Memory) -> Option<Box<dyn Launcher>> {
    Some(Box::new(memory.backend_as::<Sim>()?.clone()))
}

fn in_place(args: &mut KernelArgs<'_>) {
    args.output(0).iter_mut().for_each(|byte| *byte = step(*byte));
}

fn across(args: &mut KernelArgs<'_>) {
    let pairs = args.output(0).iter_mut().zip(args.input(1));
    pairs.for_each(|(out, &byte)| *out = step(byte));
}

impl Launcher for Sim {
    unsafe fn launch(&self, queue: QueueId, to: Place, from: Place, len: u64) -> Result<()> {
        let [to, from] = [to, from].map(|place| place.address.unwrap_or(0));
        let ranges = [(to, len, Access::Write), (from, len, Access::Read)];
        let (ranges, kernel): (_, fn(&mut KernelArgs<'_>)) =
            if to == from { (&ranges[..1], in_place) } else { (&ranges[..], across) };
        // SAFETY: the caller's promises are passed on.
        unsafe { self.launch_raw(queue, ranges, kernel) }
    }

    fn stall(&self, queue: QueueId, stalled: bool) -> bool {
        if stalled {
            self.hold(queue);
        } else {
            self.resume(queue);
        }
        true
    }

    fn misuses(&self) -> Vec<String> {
        Sim::misuses(self).iter().map(ToString::to_string).collect()
    }
}
