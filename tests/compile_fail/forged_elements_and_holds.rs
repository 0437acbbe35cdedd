use hetmem::{Buffer, Hold, Memory, Queue, Result, Selection};

pub fn elements_with_invalid_values(memory: &Memory, bytes: &Buffer<u8>) {
    let _ = memory.alloc::<bool>(1); //~ E0277
    let _ = bytes.cast::<&'static u8>(); //~ E0277
}

pub struct Impostor(Memory);

impl Hold for Impostor { //~ E0277
    type Handle = Memory;
}

pub fn second_owner(buffer: Buffer<u8>) -> [Buffer<u8>; 2] {
    [buffer.clone(), buffer] //~ E0599
}

pub fn write_to_a_selection(mut selection: Selection<'_, u8>) -> Result<()> {
    selection.fill(1).wait() //~ E0599
}

pub fn slice_of_what_the_device_has(buffer: &Buffer<u8>, queue: &Queue) -> Result<()> {
    buffer.device(.., queue)?.as_slice(); //~ E0133
    Ok(())
}
