//! Rule 2, for foreign memory: its owner goes after the last fence, or leaks.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr::NonNull;
use std::sync::Arc;

use hetmem::backend::{Backend, Device, Fault, FaultKind, Heap, Mark, Place, QueueId};
use hetmem::sim::{Profile, Sim};
use hetmem::{
    Align, Buffer, Config, Fixed, Foreign, Handle, Manager, Memory, NoLock, Result, Sharing,
};

use super::{OnDrop, lazy, paint, unwind, unwinds};

/// Imports device memory, whose owner also holds `token`.
pub fn import<H: Handle>(
    sim: &Sim,
    memory: &H,
    token: impl Send + 'static,
) -> Result<Buffer<u8, H>> {
    let owner = sim.foreign_memory(hetmem::Intent::Plain, 512)?;
    let foreign = owner.foreign();
    // SAFETY: the owner keeps the memory, which nothing else uses.
    Ok(unsafe { Buffer::import(memory, foreign, Box::new((owner, token)), None) }?)
}

/// Whether an import's owner outlives a memory that is dropped after `mishap`, with a kernel queued.
fn owner_survives(mishap: impl FnOnce(&Sim, QueueId)) -> Result<bool> {
    let (sim, token) = (lazy(Profile::Coherent), Arc::new(()));
    let memory = Memory::new(sim.clone());
    let (queue, mut buffer) = (memory.queue()?, import(&sim, &memory, token.clone())?);
    drop(paint(&sim, &mut buffer, &queue, 1)?);
    mishap(&sim, queue.id());
    drop((buffer, queue, memory));
    assert_eq!(sim.misuses(), []);
    Ok(Arc::strong_count(&token) > 1)
}

#[test]
fn an_owner_goes_with_its_memory_only_if_the_device_is_seen_to_finish() -> Result<()> {
    assert!(!owner_survives(|_, _| {})?);
    assert!(owner_survives(|sim, queue| sim.hold(queue))?);
    assert!(owner_survives(|sim, _| sim.fail_call(1, FaultKind::Failed))?);
    assert!(owner_survives(|sim, _| sim.lose())?);
    Ok(())
}

#[test]
fn one_owners_panic_frees_no_other_that_the_driver_still_knows() -> Result<()> {
    let (sim, token) = (lazy(Profile::Coherent), Arc::new(()));
    let memory = Memory::new(sim.clone());
    let buffers =
        (import(&sim, &memory, OnDrop(|| unwind()))?, import(&sim, &memory, token.clone())?);
    drop(buffers);

    assert!(unwinds(|| drop(memory)));
    assert_eq!((sim.counters().live_imports, Arc::strong_count(&token)), (1, 2));
    Ok(())
}

/// A device that maps the host memory that it imports, and notes how far its work had got by then.
#[derive(Default)]
struct Mapper {
    completed: Cell<u64>,
    completed_at_import: Cell<Option<u64>>,
}

// SAFETY: it has no regions, and so no work.
unsafe impl Backend for Mapper {
    fn device(&self) -> Device<'_> {
        Device::new("mapper", "mapper", 0).with_copy_engine(1)
    }

    fn heaps(&self) -> &[Heap] {
        const { &[Heap::new("imported", Sharing::Exclusive, Align::ONE)] }
    }

    unsafe fn allocate(&self, _: u8, _: u64) -> Result<Place, Fault> {
        Err(Fault::unsupported("allocating"))
    }

    unsafe fn release(&self, _: Place, _: u64) {}

    unsafe fn import(&self, _: &Foreign) -> Result<Place, Fault> {
        self.completed_at_import.set(Some(self.completed.get()));
        Err(Fault::new(FaultKind::Failed, "mapping"))
    }

    fn record(&self, _: QueueId) -> Result<u64, Fault> {
        Ok(1)
    }

    fn wait(&self, mark: Mark) -> Result<(), Fault> {
        self.completed.set(mark.value);
        Ok(())
    }
}

#[test]
fn host_memory_is_not_mapped_before_its_fence_and_a_handle_is_not_waited_for() -> Result<()> {
    let byte = NonNull::from(Box::leak(Box::new(0)));
    for (foreign, completed) in [(Foreign::host(byte, 1), 1), (Foreign::handle(1, 0, 1), 0)] {
        let memory = &Manager::<_, NoLock, Fixed<2>>::new(Mapper::default(), Config::new());
        let ready = memory.queue()?.fence()?;
        // SAFETY: the byte is leaked, and this device never looks at a handle.
        assert!(unsafe { Buffer::<u8, _>::import(&memory, foreign, (), Some(ready)) }.is_err());
        assert_eq!(memory.backend().completed_at_import.get(), Some(completed));
    }
    Ok(())
}
