//! The smallest program for each fault that the core once had.

use std::mem;
use std::task::Poll;

use hetmem::backend::FaultKind;
use hetmem::sim::{Profile, Sim};
use hetmem::{Error, Memory, Result};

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

#[test]
fn releasing_no_host_half_reports_a_lost_device() -> Result<()> {
    let sim = Sim::new(Profile::Discrete, 1);
    let memory = Memory::new(sim.clone());
    let mut buffer = memory.alloc::<u8>(64)?;
    sim.lose();
    assert!(memory.queue().is_err());

    let released = buffer.release_host_half().wait();
    assert!(matches!(released, Err(Error::Backend(fault)) if fault.kind == FaultKind::Lost));
    Ok(())
}
