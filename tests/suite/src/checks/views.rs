//! Slices, casts and splits.

use std::thread;

use hetmem::{Busy, Error};

use crate::expect::{Outcome, Stop, ensure, equal, holds, moved, refused, same_bytes};
use crate::trial::{GRANULE, LEN, Start, Trial, advance, noise};

pub fn slices(t: &Trial<'_>) -> Outcome {
    let (mut buffer, mut model) = t.prepared(Start::Mixed, 1)?;
    let frees = t.memory.stats().frees;
    {
        let mut outer = buffer.slice_mut(1000..3000)?;
        let mut inner = outer.slice_mut(11..=510)?;
        equal((inner.len(), inner.byte_offset()), (500, 1011))?;
        t.step(&mut inner, &mut model[1011..1511], 3.., &t.queue)?;
        holds(&inner, &model[1011..1511])?;
        refused!(inner.slice(..501), Error::OutOfRange { len: 500, .. });
        refused!(inner.device(501.., &t.queue), Error::OutOfRange { .. });
    }
    equal(t.memory.stats().frees, frees)?;
    holds(&buffer, &model)
}

pub fn casts(t: &Trial<'_>) -> Outcome {
    let (mut buffer, mut model) = t.prepared(Start::Device, 1)?;
    let word = [model[8], model[9], model[10], model[11]];
    equal(buffer.cast::<u32>()?.get(2)?, u32::from_ne_bytes(word))?;
    t.kernels.step(&mut buffer.cast_mut::<u64>()?.device_mut(3..5, &t.queue)?)?;
    advance(&mut model[24..40]);
    refused!(buffer.slice(..7)?.cast::<u32>(), Error::Misaligned { .. });
    refused!(buffer.slice(1..9)?.cast::<u32>(), Error::Misaligned { .. });
    holds(&buffer, &model)
}

/// The host holds a slice of one half for as long as the device works on the other.
pub fn host_and_device_together(t: &Trial<'_>) -> Outcome {
    const HALF: usize = LEN / 2;
    let (mut buffer, mut model) = t.prepared(Start::Host, 1)?;
    refused!(buffer.split_at_mut(HALF + 1), Error::Misaligned { .. });
    let (mut host, mut device) = buffer.split_at_mut(HALF)?;
    let (mut host_model, mut device_model) = model.split_at_mut(HALF);
    for round in 1..=4 {
        let mut slice = host.overwrite(..)?;
        t.step(&mut device, device_model, .., &t.queue)?;
        host_model.copy_from_slice(&noise(round as u64 + 1, HALF));
        slice.copy_from_slice(host_model);
        holds(&device, device_model)?;
        same_bytes(&slice, host_model)?;
        drop(slice);
        moved(&host, round * HALF, round * HALF)?;
        (host, device, host_model, device_model) = (device, host, device_model, host_model);
    }
    holds(&buffer, &model)
}

pub fn owned_parts(t: &Trial<'_>) -> Outcome {
    let (mut head, mut model) = t.prepared(Start::Mixed, 1)?;
    let mut tail = head.split_off(LEN / 4)?;
    t.step(&mut tail, &mut model[LEN / 4..], .., &t.queue)?;
    t.write(&mut head, &mut model, 0..LEN / 4, 2)?;
    ensure!(head.join(t.alloc(1)?).is_err());
    ensure!(head.join(tail).is_ok());
    holds(&head, &model)?;

    let (tail, frees) = (head.split_off(LEN / 2)?, t.memory.stats().frees);
    drop(head);
    equal(t.memory.stats().frees, frees)?;
    let _neighbour = t.prepared(Start::Device, 3)?;
    holds(&tail, &model[LEN / 2..])
}

pub fn parts_on_threads(t: &Trial<'_>) -> Outcome {
    const PART: usize = 4 * GRANULE;
    if !t.kernels.launcher.is_thread_safe() {
        return Err(Stop::Skipped("the driver is not thread-safe"));
    }
    let (mut buffer, mut model) = t.prepared(Start::Mixed, 1)?;
    let mut parts = Vec::new();
    while !buffer.is_empty() {
        parts.insert(0, buffer.split_off(buffer.len() - PART)?);
    }
    drop(buffer);
    thread::scope(|scope| {
        let work = |(mut part, model): (hetmem::Buffer<u8>, &mut [u8])| {
            let queue = t.memory.queue()?;
            for round in 0..25 {
                let seed = part.byte_offset() + round as u64;
                t.write(&mut part, model, round..PART / 2, seed)?;
                t.step(&mut part, model, .., &queue)?;
                holds(&part, model)?;
            }
            Ok(())
        };
        let jobs = parts.into_iter().zip(model.chunks_mut(PART));
        let threads: Vec<_> = jobs.map(|job| scope.spawn(move || work(job))).collect();
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().map_err(|_| Stop::here("a thread panicked"))?)
    })
}

pub fn exclusive_is_busy(t: &Trial<'_>) -> Outcome {
    let (mut buffer, mut model) = t.prepared(Start::Host, 1)?;
    let (mut left, mut right) = buffer.split_at_mut(LEN / 2)?;
    let slice = left.write(..)?;
    refused!(right.device_mut(.., &t.queue), Error::Busy(Busy::OtherSide));
    same_bytes(&slice, &model[..LEN / 2])?;
    drop(slice);

    let mut guard = right.device_mut(.., &t.queue)?;
    t.kernels.step(&mut guard)?;
    advance(&mut model[LEN / 2..]);
    refused!(left.read(..), Error::Busy(Busy::OtherSide));
    drop(guard);
    holds(&buffer, &model)
}
