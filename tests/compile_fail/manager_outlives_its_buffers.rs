use hetmem::backend::Backend;
use hetmem::{Buffer, Fixed, Manager, Memory, NoLock, Result};

type Local<B> = Manager<B, NoLock, Fixed<4>>;

pub fn moved<B: Backend>(memory: Local<B>) -> Result<Box<Local<B>>> {
    let _buffer = memory.alloc::<u8>(1)?;
    Ok(Box::new(memory)) //~ E0505
}

pub fn replaced<B: Backend>(memory: &mut Local<B>, other: Local<B>) -> Result<()> {
    let _queue = memory.queue()?;
    *memory = other; //~ E0506
    Ok(())
}

pub fn pinned_from_the_stack(memory: &Memory) {
    let mut bytes = [0_u8; 4];
    std::mem::forget(Buffer::pin(memory, &mut bytes[..])); //~ E0597
}
