//! Writes through pointers and addresses that outlive their guards.
#![allow(unsafe_code)]

use hetmem::{Contents, Error, Side};

use crate::expect::{Outcome, holds, moved, refused};
use crate::trial::{GRANULE, LEN, Start, Trial, advance, stepped};

pub fn host_pointer(t: &Trial<'_>) -> Outcome {
    let (mut buffer, mut model) = t.prepared(Start::Host, 1)?;
    let pointer = buffer.write(GRANULE..2 * GRANULE)?.as_mut_ptr();
    buffer.synchronize().wait()?;
    // SAFETY: the host's bytes stay where they are, no slice covers them, and the device is idle.
    unsafe { pointer.write_bytes(0xab, GRANULE) };
    model[GRANULE..2 * GRANULE].fill(0xab);
    buffer.mark_host_dirty(GRANULE..2 * GRANULE, Contents::Keep)?;
    holds(&t.stepped_copy(buffer.view(), &t.queue)?, &stepped(&model))?;
    moved(&buffer, LEN + GRANULE, 0)
}

pub fn device_address(t: &Trial<'_>) -> Outcome {
    let (mut buffer, mut model) = t.prepared(Start::Host, 1)?;
    let range = GRANULE..3 * GRANULE;
    let place = buffer.device(range.clone(), &t.queue)?.place();
    buffer.synchronize().wait()?;
    // SAFETY: a buffer never moves, nothing else is at work on it, and the mark that follows at
    // once makes every later access wait.
    unsafe { t.kernels.launch(t.queue.id(), place, place, range.len() as u64) }?;
    buffer.mark_device_dirty(range.clone(), Contents::Keep, &t.queue)?;
    advance(&mut model[range]);
    holds(&buffer, &model)?;
    moved(&buffer, LEN, 2 * GRANULE)
}

pub fn refuse_to_lose_data(t: &Trial<'_>) -> Outcome {
    let (mut buffer, mut model) = t.prepared(Start::Host, 1)?;
    let original = model.clone();
    refused!(
        buffer.mark_device_dirty(.., Contents::Keep, &t.queue),
        Error::WouldLoseData { side: Side::Device, offset: 0 }
    );
    t.step(&mut buffer, &mut model, .., &t.queue)?;
    refused!(
        buffer.mark_host_dirty(.., Contents::Keep),
        Error::WouldLoseData { side: Side::Host, offset: 0 }
    );
    buffer.mark_host_dirty(..GRANULE, Contents::Discard)?;
    model[..GRANULE].copy_from_slice(&original[..GRANULE]);
    holds(&buffer, &model)
}
