use hetmem::{Buffer, Queue, Result};

pub fn view(buffer: Buffer<u8>) -> Result<u8> {
    let view = buffer.slice(..4)?;
    drop(buffer); //~ E0505
    view.get(0)
}

pub fn host_guard(buffer: Buffer<u8>) -> Result<u8> {
    let bytes = buffer.read(..)?;
    drop(buffer); //~ E0505
    Ok(bytes[0])
}

pub fn slice_of_a_host_guard(buffer: Buffer<u8>) -> Result<u8> {
    let guard = buffer.read(..)?;
    let bytes: &[u8] = &guard;
    drop(guard); //~ E0505
    Ok(bytes[0])
}

pub fn device_guard(buffer: Buffer<u8>, queue: &Queue) -> Result<()> {
    let _guard = buffer.device(.., queue)?;
    drop(buffer); //~ E0505
    Ok(())
}
