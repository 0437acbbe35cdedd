use embedded_dma::{ReadBuffer, WriteBuffer};
use hetmem::backend::Backend;
use hetmem::{Contents, Fixed, Manager, NoLock, Result};

type Local<B> = Manager<B, NoLock, Fixed<4>>;

/// Drivers, whose transfers may be forgotten while they run.
fn transmit(_: impl ReadBuffer) {}
fn receive(_: impl WriteBuffer) {}

pub fn source<B: Backend>(memory: Local<B>) -> Result<()> {
    let (buffer, queue) = (memory.alloc::<u8>(4), memory.queue()?); //~ E0597
    transmit(buffer?.into_dma_source(&queue)?);
    Ok(())
}

pub fn target<B: Backend>(memory: Local<B>) -> Result<()> {
    let (buffer, queue) = (memory.alloc::<u8>(4), memory.queue()?); //~ E0597
    receive(buffer?.into_dma_target(Contents::Keep, &queue)?);
    Ok(())
}

pub fn of_a_static<B: Backend>(memory: &'static Local<B>) -> Result<()> {
    receive(memory.alloc::<u8>(4)?.into_dma_target(Contents::Keep, &memory.queue()?)?);
    Ok(())
}
