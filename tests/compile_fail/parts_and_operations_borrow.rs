use hetmem::{Buffer, Contents, Queue, Result, Tensor};

pub fn whole_beside_its_halves(buffer: &mut Buffer<u8>) -> Result<()> {
    let (mut left, _) = buffer.split_at_mut(256)?;
    buffer.get(0)?; //~ E0502
    left.set(0, 1)
}

pub fn overlapping_tensor_views(tensor: &mut Tensor<u8>) -> Result<()> {
    let mut column = tensor.slice_mut((.., 0))?;
    tensor.slice_mut(0)?; //~ E0499
    column.fill(1).wait()
}

pub fn copy_from_itself(buffer: &mut Buffer<u8>) -> Result<()> {
    buffer.copy_from(0, buffer).wait() //~ E0502
}

pub fn buffer_beside_an_unfinished_operation(buffer: &mut Buffer<u8>) -> Result<()> {
    let mut mapping = buffer.map_mut(.., Contents::Keep);
    let _ = mapping.poll();
    buffer.set(0, 1) //~ E0499
}

pub fn slice_beside_an_unfinished_copy(buffer: &Buffer<u8>, bytes: &mut [u8]) -> u8 {
    let mut copy = buffer.copy_to_slice(0, bytes);
    let _ = copy.poll();
    bytes[0] //~ E0503
}

pub fn host_half_from_under_a_slice(buffer: &mut Buffer<u8>) -> Result<u8> {
    let bytes = buffer.read(..)?;
    buffer.release_host_half().wait()?; //~ E0502
    Ok(bytes[0])
}

pub fn swap_under_a_guard(a: &mut Buffer<u8>, b: &mut Buffer<u8>, queue: &Queue) -> Result<()> {
    let _guard = a.device(.., queue)?;
    std::mem::swap(a, b); //~ E0502
    Ok(())
}

pub fn slice_of_a_packed_copy(tensor: &Tensor<u8>) -> Result<u8> {
    let guard = tensor.read()?;
    let elements = guard.as_slice();
    drop(guard); //~ E0505
    Ok(elements[0])
}
