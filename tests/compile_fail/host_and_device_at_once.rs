use hetmem::{Buffer, Queue, Result};

pub fn host_slice_across_a_device_write(buffer: &mut Buffer<u8>, queue: &Queue) -> Result<u8> {
    let bytes = buffer.read(..)?;
    buffer.device_mut(.., queue)?; //~ E0502
    Ok(bytes[0])
}

pub fn host_write_across_a_device_read(buffer: &mut Buffer<u8>, queue: &Queue) -> Result<()> {
    let mut bytes = buffer.write(..)?;
    buffer.device(.., queue)?; //~ E0502
    bytes[0] = 1;
    Ok(())
}

pub fn host_read_within_a_device_write(buffer: &mut Buffer<u8>, queue: &Queue) -> Result<u8> {
    let _guard = buffer.device_mut(.., queue)?;
    buffer.get(0) //~ E0502
}

pub fn both_may_read(buffer: &Buffer<u8>, queue: &Queue) -> Result<u8> {
    let bytes = buffer.read(..)?;
    let _guard = buffer.device(.., queue)?;
    Ok(bytes[0])
}
