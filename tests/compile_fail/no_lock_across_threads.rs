use std::thread;

use hetmem::backend::Backend;
use hetmem::{Buffer, CriticalSectionLock, Fixed, Manager, Memory, NoLock};

type Unlocked<B> = &'static Manager<B, NoLock, Fixed<4>>;
type Locked<B> = &'static Manager<B, CriticalSectionLock, Fixed<4>>;

pub fn memory<B: Backend + Send + Sync>(memory: Unlocked<B>) {
    thread::spawn(move || memory.stats()); //~ E0277
}

pub fn buffer<B: Backend + Send + Sync>(buffer: Buffer<u8, Unlocked<B>>) {
    thread::spawn(move || drop(buffer)); //~ E0277
}

pub fn erased<B: Backend + Send + Sync>(memory: Unlocked<B>) -> Memory {
    memory.into() //~ E0277
}

pub fn locked<B: Backend + Send + Sync>(
    memory: Locked<B>,
    buffer: Buffer<u8, Locked<B>>,
) -> Memory {
    thread::spawn(move || memory.stats());
    thread::spawn(move || drop(buffer));
    memory.into()
}
