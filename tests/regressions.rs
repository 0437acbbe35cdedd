//! The smallest program for each fault that the core once had.

use std::mem;
use std::task::Poll;

use hetmem::sim::{Profile, Sim};
use hetmem::{Memory, Result};

#[test]
fn polling_finish_ends_while_a_guard_is_open() -> Result<()> {
    let sim = Sim::new(Profile::Coherent, 1).lazy();
    let memory = Memory::new(sim.clone());
    let queue = memory.queue()?;
    let mut buffer = memory.alloc::<u8>(64)?;
    let guard = buffer.device_mut(.., &queue)?;
    sim.launch(&[&guard], |args| args.output::<u8>(0).fill(1))?;
    mem::forget(guard);

    let mut finish = memory.finish();
    assert!((0..1000).any(|_| finish.poll() == Poll::Ready(Ok(()))));
    assert!(!sim.is_busy(queue.id()));
    Ok(())
}
