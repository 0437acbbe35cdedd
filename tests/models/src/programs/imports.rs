//! Host memory that is pinned and handed back.
#![allow(unsafe_code)]

use std::ptr::NonNull;

use hetmem::{Buffer, Error, Flags, Foreign, Handle};

use super::judge::Judge;
use super::model::{Allocation, Spot, known};

/// Imports start at a fixed distance from a multiple of this, so that a seed repeats exactly.
const ALIGN: usize = 256;
const NEIGHBOUR: u8 = 0xaa;

pub fn pin<H: Handle>(
    judge: &mut Judge,
    memory: &H,
    len: usize,
    skew: usize,
) -> Option<(Buffer<u8, H>, Spot)> {
    let mut owner = vec![NEIGHBOUR; ALIGN + skew + len];
    let (at, contents) = (owner.as_ptr().align_offset(ALIGN) + skew, judge.fresh_bytes(len));
    owner[at..at + len].copy_from_slice(&contents);
    let foreign = Foreign::host(NonNull::from(&mut owner[at..at + len]).cast(), len as u64);
    // SAFETY: the range is within the vector, which is its owner.
    let imported = unsafe { Buffer::import(memory, foreign, owner, None) };
    let buffer = judge.accept(imported.map_err(|refused| {
        ensure!(refused.value[at..at + len] == contents, "a refused owner was changed");
        refused.error
    }))?;
    let info = judge.accept(buffer.info())?;
    let granule = info.granule.bytes() as usize;
    judge.allocations.push(Allocation {
        bytes: known(&contents),
        memory: judge.memory,
        sharing: info.sharing,
        granule,
        device_only: false,
        imported_at: Some(at),
        skew: if info.flags.contains(Flags::IMPORTED) { skew } else { 0 },
        forgotten: false,
        stale: vec![[false, true]; len.div_ceil(granule)],
    });
    Some((buffer, Spot { allocation: judge.allocations.len() - 1, start: 0, len }))
}

/// Returns the buffer if it was refused.
pub fn hand_back<H: Handle>(
    judge: &mut Judge,
    buffer: Buffer<u8, H>,
    spot: Spot,
) -> Option<(Buffer<u8, H>, Spot)> {
    judge.focus(spot);
    let refused = match buffer.hand_back::<Vec<u8>>() {
        Ok(mut owner) => {
            judge.accept(Ok(()));
            ensure!(spot.len == judge.of(spot).bytes.len(), "a part was handed back");
            let at = judge.of(spot).imported_at?;
            let contents: Vec<_> = owner.drain(at..at + spot.len).collect();
            judge.observe("what was handed back", spot, &contents);
            ensure!(owner.iter().all(|&byte| byte == NEIGHBOUR), "a neighbour was changed");
            return None;
        }
        Err(refused) => refused,
    };
    // Even all of a buffer is only a part while an empty one is split off.
    if !matches!(refused.error, Error::Invalid(why) if why.contains("whole buffer")) {
        judge.accept::<()>(Err(refused.error));
    }
    Some((refused.value, spot))
}
