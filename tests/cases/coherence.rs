//! Bytes that moved when they need not have, or did not when they had to.

use hetmem::sim::{Profile, Sim};
use hetmem::{Config, Error, Result, State};

use crate::{MIB, Rig};

#[test]
fn shared_dram_copies_nothing_and_a_discrete_device_copies_each_frame_once() -> Result<()> {
    const FRAME: usize = 6_220_800;
    for (profile, copied) in
        [(Profile::Jetson, 0), (Profile::Coherent, 0), (Profile::Discrete, 622_080_000)]
    {
        let Rig { sim, memory } = &Rig::new(profile, 2);
        let queue = memory.queue()?;
        let mut frame = memory.alloc::<u8>(FRAME)?;
        let mut last_pixels = memory.alloc_with::<u8>(100, hetmem::Options::pinned())?;
        for number in 0..100 {
            frame.overwrite(..)?.fill(number as u8 + 1);
            let _whole = frame.device(.., &queue)?;
            let (pixel, seen) = (
                frame.device(FRAME - 1.., &queue)?,
                last_pixels.device_mut(number..=number, &queue)?,
            );
            sim.launch(&[&pixel, &seen], |args| args.output::<u8>(1)[0] = args.input::<u8>(0)[0])?;
        }
        assert!(last_pixels.to_vec()?.into_iter().eq(1..=100));
        let counters = sim.counters();
        assert_eq!(
            (counters.bytes_to_device, counters.bytes_to_host, counters.bytes_on_device),
            (copied, 0, 0)
        );
        assert_eq!(memory.stats().transfers.bytes_to_device, copied);
        assert_eq!(frame.info()?.has_host_half, copied > 0);
    }
    Ok(())
}

#[test]
fn a_line_refilled_while_the_device_writes_is_not_read_stale() -> Result<()> {
    for seed in 0..50 {
        let Rig { sim, memory } = &Rig::new(Profile::Noncoherent, seed);
        let queue = memory.queue()?;
        let mut buffer = memory.alloc::<u8>(512)?;
        buffer.write(..)?.fill(0x11);
        sim.launch(&[&buffer.device_mut(.., &queue)?], |args| args.output::<u8>(0).fill(0x22))?;
        assert_eq!(*buffer.read(..)?, [0x22; 512]);
    }
    Ok(())
}

#[test]
fn when_both_sides_wrote_one_granule_moves_each_way() -> Result<()> {
    let Rig { sim, memory } = &Rig::new(Profile::Discrete, 17);
    let queue = memory.queue()?;
    let mut buffer = memory.alloc::<u8>(64 * MIB)?;
    buffer.synchronize().wait()?;
    assert_eq!(buffer.info()?.state, State::Synchronized);

    let (on_host, on_device) = (4096..4112, 32 * MIB..32 * MIB + 16);
    buffer.write(on_host.clone())?.fill(1);
    sim.launch(&[&buffer.device_mut(on_device.clone(), &queue)?], |args| {
        args.output::<u8>(0).fill(2)
    })?;
    assert_eq!(buffer.info()?.state, State::BothDirty);
    buffer.synchronize().wait()?;

    let counters = sim.counters();
    assert_eq!((counters.bytes_to_device, counters.bytes_to_host), (256, 256));
    assert_eq!(*buffer.read(on_device)?, [2; 16]);
    buffer.release_host_half().wait()?;
    assert_eq!(buffer.slice(on_host)?.to_vec()?, [1; 16]);
    Ok(())
}

#[test]
fn the_device_sees_a_write_through_a_slice() -> Result<()> {
    for profile in Profile::all() {
        let Rig { sim, memory } = &Rig::new(profile, 18);
        let queue = memory.queue()?;
        let (mut input, mut output) = (memory.alloc::<u32>(1000)?, memory.alloc::<u32>(1)?);
        input.synchronize().wait()?;
        input.write(..)?[777] = 5;
        sim.launch(&[&input.device(.., &queue)?, &output.device_mut(.., &queue)?], |args| {
            args.output::<u32>(1)[0] = args.input::<u32>(0).iter().sum();
        })?;
        assert_eq!(output.get(0)?, 5, "{profile}");
    }
    Ok(())
}

#[test]
fn reading_one_frame_does_not_wait_for_the_next() -> Result<()> {
    for profile in Profile::all() {
        let Rig { sim, memory } = &Rig::with(Sim::new(profile, 7).lazy(), Config::new());
        let queue = memory.queue()?;
        let mut frames = [memory.alloc::<u8>(4096)?, memory.alloc::<u8>(4096)?];
        for frame in &mut frames {
            sim.launch(&[&frame.device_overwrite(.., &queue)?], |args| {
                args.output::<u8>(0).fill(9)
            })?;
        }
        assert_eq!(*frames[0].read(..)?, [9; 4096]);
        assert!(sim.is_busy(queue.id()), "{profile}");
    }
    Ok(())
}

#[test]
fn retyping_to_a_wider_type_needs_its_size_and_alignment() -> Result<()> {
    let Rig { memory, .. } = &Rig::new(Profile::Discrete, 19);
    let mut bytes = memory.alloc::<u8>(32)?;
    bytes.slice_mut(4..20)?.cast_mut::<u32>()?.fill(.., u32::MAX).wait()?;
    assert_eq!(bytes.slice(4..20)?.cast::<u32>()?.len(), 4);
    assert_eq!(bytes.to_vec()?.iter().filter(|&&byte| byte == 0xFF).count(), 16);
    for (range, off) in [(3..19, 3), (4..21, 17)] {
        let error = bytes.slice(range)?.cast::<u32>().unwrap_err();
        assert!(
            matches!(error, Error::Misaligned { bytes, multiple: 4, .. } if bytes == off),
            "{error}"
        );
    }
    Ok(())
}
