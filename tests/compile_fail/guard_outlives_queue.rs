use hetmem::{Buffer, Queue, Result};

pub fn reading(buffer: &Buffer<u8>, queue: Queue) -> Result<()> {
    let _guard = buffer.device(.., &queue)?;
    drop(queue); //~ E0505
    Ok(())
}

pub fn writing(buffer: &mut Buffer<u8>, queue: Queue) -> Result<()> {
    let _guard = buffer.device_mut(.., &queue)?;
    drop(queue); //~ E0505
    Ok(())
}
