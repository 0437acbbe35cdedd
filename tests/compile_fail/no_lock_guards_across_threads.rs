use hetmem::backend::Backend;
use hetmem::{Buffer, Fixed, Manager, NoLock, Queue, Result};

type Unlocked<B> = &'static Manager<B, NoLock, Fixed<4>>;

fn send(_: impl Send) {}

pub fn unlocked<B: Backend + Send + Sync>(
    buffer: &Buffer<u8, Unlocked<B>>,
    queue: &Queue<Unlocked<B>>,
) -> Result<()> {
    send(buffer.view()); //~ E0277
    send(buffer.read(..)?); //~ E0277
    send(buffer.map(..)); //~ E0277
    send(buffer.device(.., queue)?); //~ E0277
    Ok(())
}

pub fn locked(buffer: &Buffer<u8>, queue: &Queue) -> Result<()> {
    send(buffer.view());
    send(buffer.read(..)?);
    send(buffer.map(..));
    send(buffer.device(.., queue)?);
    Ok(())
}
