//! Host slices and device guards: the right bytes, and no more transfers than needed.

use std::mem;

use hetmem::{Error, Side, State};

use crate::expect::{Outcome, case, ensure, equal, holds, moved, refused, same_bytes};
use crate::trial::{GRANULE, LEN, Start, Trial, advance, noise, stepped};

pub fn round_trip(t: &Trial<'_>) -> Outcome {
    let (mut buffer, mut model) = (t.alloc(LEN)?, [0; LEN]);
    let place = buffer.device(.., &t.queue)?.place();
    for round in 1..=3 {
        t.write(&mut buffer, &mut model, 0..LEN, round as u64)?;
        t.step(&mut buffer, &mut model, .., &t.queue)?;
        t.step(&mut buffer, &mut model, .., &t.queue)?;
        holds(&buffer, &model)?;
        moved(&buffer, round * LEN, round * LEN)?;
    }
    let later = buffer.device(5.., &t.queue)?.place();
    equal((later.handle, later.offset), (place.handle, place.offset + 5))?;
    equal(later.address, place.at(5).address)
}

pub fn only_stale_bytes_move(t: &Trial<'_>) -> Outcome {
    let (mut buffer, mut model) = t.prepared(Start::Device, 1)?;
    same_bytes(&buffer.read(GRANULE..3 * GRANULE)?, &model[GRANULE..3 * GRANULE])?;
    moved(&buffer, LEN, 2 * GRANULE)?;
    holds(&buffer, &model)?;
    holds(&buffer, &model)?;
    // Reading dirties neither side.
    holds(&t.stepped_copy(buffer.view(), &t.queue)?, &stepped(&model))?;
    holds(&buffer, &model)?;
    moved(&buffer, LEN, LEN)?;

    buffer.write(GRANULE + 1..GRANULE + 2)?[0] ^= 0xff;
    model[GRANULE + 1] ^= 0xff;
    t.step(&mut buffer, &mut model, .., &t.queue)?;
    moved(&buffer, LEN + GRANULE, LEN)?;
    let transfers = buffer.info()?.transfers;
    let counts = if t.is_mirrored() { (2, 3) } else { (0, 0) };
    equal((transfers.uploads, transfers.downloads), counts)?;
    holds(&buffer, &model)
}

pub fn overwrite_fetches_nothing(t: &Trial<'_>) -> Outcome {
    let (mut buffer, mut model) = t.prepared(Start::Device, 1)?;
    t.write(&mut buffer, &mut model, 0..LEN, 2)?;
    holds(&buffer, &model)?;
    moved(&buffer, LEN, 0)?;

    let (source, model) = t.prepared(Start::Host, 3)?;
    t.kernels
        .step_into(&mut buffer.device_overwrite(.., &t.queue)?, &source.device(.., &t.queue)?)?;
    moved(&buffer, LEN, 0)?;
    holds(&buffer, &stepped(&model))
}

/// The rest of a granule survives when either side overwrites part of it.
pub fn partial_granules(t: &Trial<'_>) -> Outcome {
    let (source, input) = t.prepared(Start::Host, 9)?;
    Start::ALL.into_iter().try_for_each(|start| {
        case(start, || {
            let (mut buffer, mut model) = t.prepared(start, 1)?;
            t.write(&mut buffer, &mut model, 1001..1700, 2)?;
            let range = 1699..2305;
            t.kernels.step_into(
                &mut buffer.device_overwrite(range.clone(), &t.queue)?,
                &source.device(range.clone(), &t.queue)?,
            )?;
            model[range.clone()].copy_from_slice(&stepped(&input[range]));
            t.write(&mut buffer, &mut model, 2305..2306, 3)?;
            holds(&buffer, &model)
        })
    })
}

pub fn elements(t: &Trial<'_>) -> Outcome {
    let (mut buffer, mut model) = t.prepared(Start::Device, 1)?;
    equal(buffer.get(700)?, model[700])?;
    equal(buffer.get(701)?, model[701])?;
    moved(&buffer, LEN, GRANULE)?;
    model[LEN - 1] ^= 0xff;
    buffer.set(LEN - 1, model[LEN - 1])?;
    t.step(&mut buffer, &mut model, .., &t.queue)?;
    let transfers = buffer.info()?.transfers;
    ensure!(transfers.bytes_to_device <= (LEN + GRANULE) as u64);
    ensure!(transfers.bytes_to_host <= 2 * GRANULE as u64);
    refused!(buffer.get(LEN), Error::OutOfRange { .. });
    refused!(buffer.set(usize::MAX, 0), Error::OutOfRange { .. });
    holds(&buffer, &model)
}

pub fn states(t: &Trial<'_>) -> Outcome {
    let (mut buffer, mut model) = t.prepared(Start::Host, 1)?;
    equal(buffer.info()?.state, State::HostOnly)?;
    buffer.ensure_on(Side::Device).wait()?;
    equal(buffer.info()?.state, State::Synchronized)?;
    t.write(&mut buffer, &mut model, 0..GRANULE, 2)?;
    equal(buffer.info()?.state, State::HostDirty)?;
    t.step(&mut buffer, &mut model, LEN / 2.., &t.queue)?;
    equal(buffer.info()?.state, State::BothDirty)?;
    equal(buffer.slice(LEN / 2..)?.info()?.state, State::DeviceDirty)?;
    equal(buffer.slice(GRANULE..LEN / 2)?.info()?.state, State::Synchronized)?;
    buffer.synchronize().wait()?;
    equal(buffer.info()?.state, State::Synchronized)?;
    moved(&buffer, LEN + GRANULE, LEN / 2)?;
    holds(&buffer, &model)?;

    let result = t.stepped_copy(buffer.view(), &t.queue)?.info()?;
    equal((result.state, result.has_host_half), (State::DeviceOnly, false))
}

pub fn ensure_and_synchronize(t: &Trial<'_>) -> Outcome {
    Start::ALL.into_iter().try_for_each(|start| {
        case(start, || {
            let (buffer, model) = t.prepared(start, 1)?;
            buffer.ensure_on(Side::Device).wait()?;
            ensure!(buffer.info()?.state.is_on_device());
            if t.has_slices() {
                buffer.ensure_on(Side::Host).wait()?;
                ensure!(buffer.info()?.state.is_on_host());
            }
            buffer.synchronize().wait()?;
            let before = buffer.info()?;
            ensure!(!before.in_flight);
            let guard = buffer.device(.., &t.queue)?;
            ensure!(buffer.info()?.in_flight);
            drop(guard);
            if t.has_slices() {
                holds(&buffer, &model)?;
            }
            equal(buffer.info()?.transfers, before.transfers)?;
            holds(&buffer, &model)
        })
    })
}

pub fn device_only_has_no_slices(t: &Trial<'_>) -> Outcome {
    let (mut buffer, model) = t.prepared(Start::Device, 1)?;
    refused!(buffer.read(..), Error::DeviceOnly);
    refused!(buffer.write(..), Error::DeviceOnly);
    refused!(buffer.ensure_on(Side::Host).wait(), Error::DeviceOnly);
    holds(&buffer, &model)?;
    ensure!(!buffer.info()?.has_host_half);
    Ok(())
}

pub fn release_host_half(t: &Trial<'_>) -> Outcome {
    Start::ALL.into_iter().try_for_each(|start| {
        case(start, || {
            let (mut buffer, model) = t.prepared(start, 1)?;
            buffer.release_host_half().wait()?;
            ensure!(!buffer.info()?.has_host_half);
            // Another buffer may take the half's place.
            let (other, other_model) = t.prepared(Start::Host, 2)?;
            holds(&buffer, &model)?;
            equal(buffer.info()?.has_host_half, t.is_mirrored())?;
            holds(&other, &other_model)
        })
    })
}

pub fn forgotten_guards(t: &Trial<'_>) -> Outcome {
    let (mut buffer, mut model) = t.prepared(Start::Host, 1)?;
    let second = t.memory.queue()?;
    let mut forget_a_kernel = |buffer: &mut hetmem::Buffer<u8>, queue| {
        let mut guard = buffer.device_mut(.., queue)?;
        t.kernels.step(&mut guard)?;
        mem::forget(guard);
        advance(&mut model);
        Ok::<_, Error>(model.clone())
    };
    let expected = forget_a_kernel(&mut buffer, &t.queue)?;
    holds(&buffer, &expected)?;
    forget_a_kernel(&mut buffer, &t.queue)?;
    let expected = forget_a_kernel(&mut buffer, &second)?;
    holds(&buffer, &expected)?;
    // The free has to fence this one.
    forget_a_kernel(&mut buffer, &second)?;
    drop(buffer);

    let (mut buffer, mut model) = t.prepared(Start::Host, 2)?;
    if t.has_slices() {
        let mut slice = buffer.write(..)?;
        model = noise(3, LEN);
        slice.copy_from_slice(&model);
        mem::forget(slice);
    }
    t.step(&mut buffer, &mut model, .., &t.queue)?;
    holds(&buffer, &model)
}

/// Enough scattered work, on three queues, to overflow the table of ranges.
pub fn random_operations(t: &Trial<'_>) -> Outcome {
    let mut rng = fastrand::Rng::with_seed(t.sample.intent as u64);
    let queues = [&t.queue, &t.memory.queue()?, &t.memory.queue()?];
    let len = 4 * LEN + 77;
    let (mut buffer, mut model) = (t.alloc(len)?, vec![0; len]);
    for round in 0..200 {
        let count = rng.usize(..3 * GRANULE);
        let (start, queue) = (rng.usize(..=len - count), queues[rng.usize(..3)]);
        let range = start..start + count;
        case(round, || {
            match rng.u8(..8) {
                0 | 1 => t.write(&mut buffer, &mut model, range, round)?,
                2 | 3 => t.step(&mut buffer, &mut model, range, queue)?,
                4 => holds(&buffer.slice(range.clone())?, &model[range])?,
                5 => {
                    buffer.fill_on(range.clone(), round as u8, queue)?;
                    model[range].fill(round as u8);
                }
                6 => {
                    let to = rng.usize(..=len - count);
                    buffer.copy_within(range.clone(), to).wait()?;
                    model.copy_within(range, to);
                }
                _ => buffer.slice(range)?.synchronize().wait()?,
            }
            Ok(t.memory.validate()?)
        })?;
    }
    holds(&buffer, &model)
}
