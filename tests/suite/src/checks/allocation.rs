//! What an allocation gives, and what it reports.

use std::collections::HashSet;

use hetmem::{Align, Error, Flags, Sharing, State};

use crate::expect::{Outcome, case, ensure, equal, holds, moved, refused, same_bytes};
use crate::trial::{LEN, REGION, Start, Trial, stepped};

pub fn zeros_on_both_sides(t: &Trial<'_>) -> Outcome {
    for host_first in [true, false] {
        // The block is likely to be one that held something else.
        drop(t.prepared(Start::Mixed, 1)?);
        t.memory.finish().wait()?;
        t.memory.reclaim()?;
        let buffer = t.alloc(LEN)?;
        equal(buffer.info()?.state, State::Untouched)?;
        if host_first {
            holds(&buffer, &[0; LEN])?;
        }
        holds(&t.stepped_copy(buffer.view(), &t.queue)?, &stepped(&[0; LEN]))?;
        holds(&buffer, &[0; LEN])?;
        moved(&buffer, 0, 0)?;
    }
    Ok(())
}

pub fn unspecified_is_stable(t: &Trial<'_>) -> Outcome {
    drop(t.prepared(Start::Mixed, 1)?);
    let buffer = t.memory.alloc_with::<u8>(LEN, t.options.unspecified())?;
    let first = buffer.to_vec()?;
    holds(&t.stepped_copy(buffer.view(), &t.queue)?, &stepped(&first))?;
    holds(&buffer, &first)
}

pub fn types_and_shapes(t: &Trial<'_>) -> Outcome {
    let mut grid = t.memory.alloc_with::<[f32; 3]>([2, 3, 4], t.options)?;
    equal((grid.len(), grid.byte_len(), grid.byte_offset()), (24, 288, 0))?;
    let info = grid.info()?;
    equal((info.buffer_bytes, info.intent), (288, t.sample.intent))?;
    ensure!(grid.memory() == t.memory);
    grid.set(23, [1.0, 2.0, 3.0])?;
    equal((grid.get(22)?, grid.get(23)?), ([0.0; 3], [1.0, 2.0, 3.0]))?;

    refused!(t.memory.alloc_with::<u8>([usize::MAX, 2], t.options), Error::ShapeOverflow { .. });
    refused!(
        t.memory.alloc_with::<u64>(usize::MAX, t.options),
        Error::Overflow { .. } | Error::TooLarge { .. }
    );
    Ok(())
}

pub fn alignment(t: &Trial<'_>) -> Outcome {
    let _first = t.alloc(1)?;
    [1, 64, 512, 4096, 32 << 10].into_iter().try_for_each(|bytes| {
        case(bytes, || {
            let options = t.options.align(Align::at_least(bytes));
            let (mut buffer, mut model) = (t.memory.alloc_with(300, options)?, [0; 300]);
            t.write(&mut buffer, &mut model, 0..300, bytes)?;
            if t.has_slices() {
                equal(buffer.read(..)?.as_ptr().addr() as u64 % bytes, 0)?;
            }
            let place = buffer.device(.., &t.queue)?.place();
            let host = place.host.map(|host| host.addr().get() as u64);
            equal(place.address.or(host).unwrap_or(place.offset) % bytes, 0)?;
            equal(buffer.info()?.address, place.address)?;
            t.step(&mut buffer, &mut model, .., &t.queue)?;
            holds(&buffer, &model)
        })
    })
}

/// A required flag is granted or refused, a preferred one is granted if it can be, and whatever
/// memory that leads to works.
pub fn flags(t: &Trial<'_>) -> Outcome {
    Flags::all().iter().try_for_each(|flag| {
        case(flag, || {
            let possible = match t.memory.alloc_with::<u8>(LEN, t.options.require(flag)) {
                Err(Error::NoSuchMemory { .. }) => false,
                required => {
                    ensure!(required?.info()?.flags.contains(flag));
                    true
                }
            };
            let (mut buffer, mut model) =
                (t.memory.alloc_with(300, t.options.prefer(flag))?, [0; 300]);
            let info = buffer.info()?;
            let has = |flag| info.flags.contains(flag);
            equal(has(flag), possible)?;
            equal(has(Flags::COHERENT), info.sharing == Sharing::Coherent)?;
            equal(has(Flags::UNIFIED), info.sharing != Sharing::Mirrored)?;
            equal(has(Flags::POOLED), !has(Flags::DEDICATED))?;
            t.write(&mut buffer, &mut model, 0..300, 1)?;
            t.step(&mut buffer, &mut model, .., &t.queue)?;
            holds(&buffer, &model)
        })
    })?;
    refused!(t.memory.alloc_with::<u8>(1, t.options.in_heap("")), Error::NoSuchMemory { .. });
    Ok(())
}

/// Memory is given exactly when some heap lies low enough, and then it does.
pub fn address_limit(t: &Trial<'_>) -> Outcome {
    let serving = t.memory.heaps().iter().filter(|heap| heap.serves(t.sample.intent));
    let lowest = serving.map(|heap| heap.last_address).min().unwrap_or(u64::MAX);
    let options = t.options.prefer(Flags::WRITE_COMBINED);
    for last in [0, lowest - 1] {
        refused!(
            t.memory.alloc_with::<u8>(LEN, options.up_to_address(last)),
            Error::NoSuchMemory { unmet: "addresses that low", .. }
        );
    }
    for last in [lowest, u64::MAX] {
        let buffer = t.memory.alloc_with::<u8>(LEN, options.up_to_address(last))?;
        ensure!(buffer.info()?.address.is_none_or(|start| start + (LEN as u64 - 1) <= last));
    }
    Ok(())
}

/// Each kind of pinned memory knows its size, takes any type, and if mapped is used in place.
pub fn pinned_memory(t: &Trial<'_>) -> Outcome {
    let kinds = [Flags::empty(), Flags::PORTABLE, Flags::MAPPED, Flags::WRITE_COMBINED];
    kinds.into_iter().try_for_each(|flag| {
        case(flag, || {
            let mut words = t.memory.alloc_with::<u32>(100, t.options.prefer(flag))?;
            let info = words.info()?;
            equal((words.byte_len(), info.buffer_bytes), (400, 400))?;
            ensure!(flag == Flags::WRITE_COMBINED || !info.flags.contains(Flags::WRITE_COMBINED));

            words.copy_from_slice(1, &[u32::from_ne_bytes([1, 2, 3, 4])]).wait()?;
            words.cast_mut::<u8>()?.copy_from_slice(8, &[5, 6]).wait()?;
            let mut guard = words.device_mut(.., &t.queue)?;
            equal(guard.address(), info.address)?;
            t.kernels.step(&mut guard)?;
            drop(guard);
            let mut pairs = [[0u8; 2]; 3];
            words.cast()?.copy_to_slice(2, &mut pairs).wait()?;
            same_bytes(pairs.as_flattened(), &stepped(&[1, 2, 3, 4, 5, 6]))?;
            if info.flags.contains(Flags::MAPPED) {
                ensure!(info.sharing != Sharing::Mirrored);
                equal(words.info()?.transfers, info.transfers)?;
            }
            Ok(())
        })
    })
}

pub fn empty(t: &Trial<'_>) -> Outcome {
    let mut nothing = t.alloc(0)?;
    ensure!(nothing.is_empty());
    t.step(&mut nothing, &mut [], .., &t.queue)?;
    nothing.fill(.., 1).wait()?;
    nothing.synchronize().wait()?;
    holds(&nothing, &[])?;
    moved(&nothing, 0, 0)?;

    let (mut buffer, model) = t.prepared(Start::Mixed, 1)?;
    let before = buffer.info()?.transfers;
    buffer.copy_from(LEN, &nothing).wait()?;
    buffer.copy_from_slice(7, &[]).wait()?;
    buffer.copy_within(9..9, 0).wait()?;
    holds(&buffer.slice(LEN / 4..LEN / 4)?, &[])?;
    equal(buffer.info()?.transfers, before)?;
    holds(&buffer, &model)
}

/// Buffers of awkward sizes, over several regions, keep their own bytes.
pub fn neighbours_are_apart(t: &Trial<'_>) -> Outcome {
    let mut live = Vec::new();
    for (seed, len) in (0..).zip([1, 31, 33, 255, 257, 1000, REGION + 1, 3, 4097, 64]) {
        let (mut buffer, mut model) = (t.alloc(len)?, vec![0; len]);
        t.write(&mut buffer, &mut model, 0..len, seed)?;
        if seed % 2 == 0 {
            t.step(&mut buffer, &mut model, len.saturating_sub(300).., &t.queue)?;
        }
        live.push((buffer, model));
    }
    live.iter().try_for_each(|(buffer, model)| same_bytes(&buffer.to_vec()?, model))
}

pub fn identity(t: &Trial<'_>) -> Outcome {
    let mut seen = HashSet::new();
    for _ in 0..4 {
        let buffer = t.alloc(LEN)?;
        let id = buffer.id();
        equal(buffer.slice(1..2)?.id(), id)?;
        equal(t.memory.info(id)?, buffer.info()?)?;
        for &stale in &seen {
            refused!(t.memory.info(stale), Error::StaleHandle);
        }
        ensure!(seen.insert(id));
    }
    Ok(())
}
