//! Copies and fills, from every state that a buffer can be in.

use hetmem::{Error, Options, Pod, Side, bytemuck};

use crate::check::{CONFIG, INTENTS, audit};
use crate::expect::{Outcome, case, ensure, holds, moved, refused, same_bytes};
use crate::trial::{GRANULE, LEN, Start, Trial, noise};

pub fn slices(t: &Trial<'_>) -> Outcome {
    Start::ALL.into_iter().try_for_each(|start| {
        case(start, || {
            let (mut buffer, mut model) = t.prepared(start, 1)?;
            let (mut out, source) = (vec![0xee; 3001], noise(2, 2500));
            buffer.copy_to_slice(13, &mut out).wait()?;
            same_bytes(&out, &model[13..3014])?;
            buffer.copy_from_slice(777, &source).wait()?;
            model[777..3277].copy_from_slice(&source);
            refused!(buffer.copy_from_slice(LEN - 1, &source).wait(), Error::OutOfRange { .. });
            t.step(&mut buffer, &mut model, 700..800, &t.queue)?;
            same_bytes(&buffer.to_vec()?, &model)
        })
    })?;

    let (mut buffer, source) = (t.alloc(LEN)?, noise(3, LEN));
    buffer.copy_from_slice(0, &source).wait()?;
    same_bytes(&buffer.to_vec()?, &source)?;
    ensure!(!buffer.info()?.has_host_half);
    moved(&buffer, LEN, LEN)
}

pub fn between_buffers(t: &Trial<'_>) -> Outcome {
    for intent in INTENTS {
        let Some(other) = Trial::new(t.kernels, intent, t.open)? else {
            continue;
        };
        for (from, to) in [
            (Start::Mixed, Start::Device),
            (Start::Device, Start::Host),
            (Start::Host, Start::Mixed),
            (Start::Synchronized, Start::Untouched),
        ] {
            case((intent, from, to), || {
                let (source, input) = other.prepared(from, 1)?;
                let (mut target, mut model) = t.prepared(to, 2)?;
                target.copy_from(301, &source.slice(5..3706)?).wait()?;
                model[301..4002].copy_from_slice(&input[5..3706]);
                refused!(target.copy_from(1, &source).wait(), Error::OutOfRange { .. });
                holds(&target, &model)?;
                holds(&source, &input)
            })?;
        }
    }

    // What is on the device stays there.
    let (source, model) = t.prepared(Start::Device, 3)?;
    let mut target = t.alloc(LEN)?;
    target.copy_from(0, &source).wait()?;
    moved(&source, LEN, 0)?;
    moved(&target, 0, 0)?;
    holds(&target, &model)
}

pub fn overlapping(t: &Trial<'_>) -> Outcome {
    let moves = [
        (0..4095, 1),
        (3..4096, 0),
        (100..3000, 1100),
        (1024..4096, 256),
        (7..900, 7),
        (0..1001, 1001),
    ];
    for start in [Start::Host, Start::Device, Start::Mixed] {
        for (range, to) in moves.clone() {
            case((start, range.clone(), to), || {
                let (mut buffer, mut model) = t.prepared(start, 1)?;
                buffer.copy_within(range.clone(), to).wait()?;
                model.copy_within(range, to);
                holds(&buffer, &model)
            })?;
        }
    }
    Ok(())
}

pub fn between_memories(t: &Trial<'_>) -> Outcome {
    let second = (t.open)(CONFIG)?;
    for options in [t.options, Options::plain()] {
        Start::ALL.into_iter().try_for_each(|start| {
            case(start, || {
                let (source, input) = t.prepared(start, 1)?;
                let mut abroad = second.memory().alloc_with::<u8>(LEN, options)?;
                abroad.copy_from(9, &source.slice(..4000)?).wait()?;
                refused!(abroad.device(.., &t.queue), Error::OtherMemory);
                refused!(abroad.copy_from_on(0, &source, &t.queue), Error::OtherMemory);
                refused!(t.memory.info(abroad.id()), Error::OtherMemory);

                let (mut home, mut model) = t.prepared(Start::Mixed, 2)?;
                home.copy_from(50, &abroad.slice(9..4009)?).wait()?;
                model[50..4050].copy_from_slice(&input[..4000]);
                holds(&home, &model)
            })
        })?;
    }
    audit(&second)
}

pub fn fills(t: &Trial<'_>) -> Outcome {
    fill_with::<[u8; 1]>(t)?;
    fill_with::<[u8; 2]>(t)?;
    fill_with::<[u8; 3]>(t)?;
    fill_with::<[u8; 4]>(t)?;
    fill_with::<[u8; 12]>(t)?;
    fill_with::<[u8; 16]>(t)?;
    fill_with::<[u8; 128]>(t)?;
    fill_with::<[u8; 512]>(t)
}

fn fill_with<T: Pod>(t: &Trial<'_>) -> Outcome {
    let size = size_of::<T>();
    let pattern = noise(size as u64, size);
    let value: T = bytemuck::pod_read_unaligned(&pattern);
    for (start, offset, queued) in [
        (Start::Untouched, 0, true),
        (Start::Host, 1, false),
        (Start::Device, 0, false),
        (Start::Mixed, 5, false),
        (Start::Mixed, 7, true),
    ] {
        case((size, start, offset, queued), || {
            let (mut buffer, mut model) = t.prepared(start, 1)?;
            let end = offset + (LEN - 100) / size * size;
            let mut bytes = buffer.slice_mut(offset..end)?;
            let mut elements = bytes.cast_mut::<T>()?;
            if queued {
                elements.fill_on(1.., value, &t.queue)?;
            } else {
                elements.fill(1.., value).wait()?;
            }
            model[offset + size..end]
                .chunks_mut(size)
                .for_each(|element| element.copy_from_slice(&pattern));
            holds(&buffer, &model)
        })?;
    }
    Ok(())
}

pub fn fills_move_nothing(t: &Trial<'_>) -> Outcome {
    for (start, uploaded) in [(Start::Untouched, 0), (Start::Host, 0), (Start::Device, LEN)] {
        case(start, || {
            let (mut buffer, mut model) = t.prepared(start, 1)?;
            buffer.fill(GRANULE + 1..LEN - 3, 9).wait()?;
            model[GRANULE + 1..LEN - 3].fill(9);
            moved(&buffer, uploaded, 0)?;
            buffer.ensure_on(Side::Device).wait()?;
            holds(&buffer, &model)
        })?;
    }
    Ok(())
}

/// A chain of copies, fills and kernels that the host never waits for.
pub fn on_a_queue(t: &Trial<'_>) -> Outcome {
    let second = t.memory.queue()?;
    let (mut source, mut input) = t.prepared(Start::Mixed, 1)?;
    let (mut target, mut model) = t.prepared(Start::Device, 2)?;
    target.copy_from_on(3, &source.slice(..4000)?, &second)?;
    model[3..4003].copy_from_slice(&input[..4000]);
    source.fill_on(10..2000, 0x5a, &t.queue)?;
    input[10..2000].fill(0x5a);
    t.step(&mut target, &mut model, .., &t.queue)?;
    holds(&target, &model)?;
    holds(&source, &input)
}
