//! Rules 1 and 6: what belongs to one memory means nothing to another.

use hetmem::sim::Profile;
use hetmem::{Config, Error, Fixed, Manager, Memory, NoLock, Options, Result};

use super::{lazy, on_each};

#[test]
fn nothing_of_a_twin_memory_is_taken_for_its_own() {
    on_each(|sim, memory| {
        let twin = Memory::new(lazy(sim.profile()));
        let (queue, their_queue) = (memory.queue()?, twin.queue()?);
        let (mut ours, mut theirs) = (memory.alloc::<u8>(512)?, twin.alloc::<u8>(512)?);
        let fence = their_queue.fence()?;
        let (mut tensor, their_tensor) = (memory.tensor::<u8>(4)?, twin.tensor::<u8>(4)?);

        for refusal in [
            ours.device(.., &their_queue).err(),
            ours.fill_on(.., 1, &their_queue).err(),
            ours.copy_from_on(0, &theirs, &queue).err(),
            ours.copy_from_on(0, &theirs, &their_queue).err(),
            tensor.set(.., &their_tensor).wait().err(),
            memory.alloc_on::<u8>(&their_queue, 1, Options::plain()).err(),
            memory.reached(fence).wait().err(),
            queue.follow(fence).err(),
            memory.info(theirs.id()).err(),
            memory.expect_order(&[theirs.id()]).err(),
            sim.launch(&[&theirs.device(.., &their_queue)?], |_| {}).err(),
        ] {
            assert_eq!(refusal, Some(Error::OtherMemory));
        }
        ours.split_off(256)?;
        assert!(ours.join(theirs.split_off(256)?).is_err());
        Ok(())
    });
}

type Local = Manager<hetmem::sim::Sim, NoLock, Fixed<4>>;

fn local() -> Local {
    Manager::new(lazy(Profile::Coherent), Config::new())
}

#[test]
fn a_memory_in_the_place_of_a_dropped_one_refuses_its_fences_and_buffers() -> Result<()> {
    let mut memory = local();
    let (fence, id) = (memory.queue()?.fence()?, memory.alloc::<u8>(1)?.id());
    memory = local();
    let (_fence, _buffer) = (memory.queue()?.fence()?, memory.alloc::<u8>(64)?);

    assert_eq!(memory.info(id), Err(Error::OtherMemory));
    assert_eq!(memory.reached(fence).wait(), Err(Error::OtherMemory));
    Ok(())
}

#[test]
fn a_memory_that_has_moved_still_knows_its_fences() -> Result<()> {
    let memory = local();
    let fence = memory.queue()?.fence()?;
    let moved = Box::new(memory);
    assert_eq!(moved.reached(fence).wait(), Ok(()));
    Ok(())
}
