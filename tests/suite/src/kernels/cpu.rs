//! The kernel as a loop over slices.

use std::slice;

use hetmem::backend::{Place, QueueId};
use hetmem::cpu::Cpu;
use hetmem::{Error, Memory, Result};

use super::{Launcher, step};

struct Loop;

pub fn launcher(memory: &Memory) -> Option<Box<dyn Launcher>> {
    memory.backend_as::<Cpu>()?;
    Some(Box::new(Loop))
}

impl Launcher for Loop {
    unsafe fn launch(&self, _: QueueId, to: Place, from: Place, len: u64) -> Result<()> {
        let (to, from) = to.host.zip(from.host).ok_or(Error::OtherMemory)?;
        // SAFETY: the caller lends these bytes for writing.
        let output = unsafe { slice::from_raw_parts_mut(to.as_ptr(), len as usize) };
        if to == from {
            output.iter_mut().for_each(|byte| *byte = step(*byte));
        } else {
            // SAFETY: the caller lends these for reading, and they are not the output's.
            let input = unsafe { slice::from_raw_parts(from.as_ptr(), len as usize) };
            output.iter_mut().zip(input).for_each(|(out, &byte)| *out = step(byte));
        }
        Ok(())
    }
}
