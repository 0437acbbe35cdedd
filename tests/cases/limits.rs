//! Sizes at the edges: none, too many, and more than a device or a budget allows.

use hetmem::sim::{Profile, Sim};
use hetmem::{
    Align, Cause, Config, Destination, Error, Flags, Hint, Options, Prefetcher, Result, Shape, Side,
};

use crate::{GIB, Rig, shortage};

#[test]
fn alignment_is_of_the_address_and_not_of_the_offset() -> Result<()> {
    for (profile, seed) in Profile::all().zip(9..) {
        let Rig { memory, .. } =
            &Rig::with(Sim::new(profile, seed).with_align(Align::at_least(16)), Config::new());
        for placement in [Flags::POOLED, Flags::DEDICATED] {
            let options = Options::plain().align(Align::at_least(8192)).require(placement);
            let blocks: Vec<_> =
                (0..16).map(|_| memory.alloc_with::<u8>(2048, options)).collect::<Result<_>>()?;
            for block in &blocks {
                assert_eq!(block.info()?.address.map(|address| address % 8192), Some(0));
                assert_eq!(block.read(..)?.as_ptr().addr() % 8192, 0);
            }
        }
    }
    assert_eq!((Align::new(0), Align::new(48)), (None, None));
    Ok(())
}

#[test]
fn empty_buffers_and_views_work_without_the_driver() -> Result<()> {
    for profile in Profile::all() {
        let Rig { sim, memory } = &Rig::new(profile, 10);
        let queue = memory.queue()?;
        let calls = sim.counters().calls;
        for options in [Options::plain(), Options::pinned(), Options::unified()] {
            let (mut empty, other) =
                (memory.alloc_with::<f32>(0, options)?, memory.alloc::<f32>([3, 0])?);
            assert!(
                empty.slice(..)?.is_empty()
                    && empty.read(..)?.is_empty()
                    && empty.write(..)?.is_empty()
            );
            empty.copy_from(0, &other).wait()?;
            empty.copy_from_slice(0, &[]).wait()?;
            empty.fill(.., 1.0).wait()?;
            empty.fill_on(.., 1.0, &queue)?;
            empty.synchronize().wait()?;
            for to in [Destination::Device, Destination::Host] {
                let hint = Prefetcher::new(memory).prefetch(&empty, to);
                assert!(matches!(hint, Hint::Unneeded | Hint::Unsupported), "{hint:?}");
            }
            memory.reached(empty.device_mut(.., &queue)?.finish()?).wait()?;
            assert_eq!(empty.to_vec()?, []);
            assert_eq!(memory.stats().device.used, 0);
        }
        assert_eq!(sim.counters().calls, calls, "{profile}");

        let mut eight = memory.alloc::<f32>(8)?;
        let calls = sim.counters().calls;
        let mut end = eight.slice_mut(8..8)?;
        end.fill(.., 1.0).wait()?;
        end.ensure_on(Side::Device).wait()?;
        assert_eq!(Prefetcher::new(memory).prefetch_all(&[&end], Destination::Device), 0);
        assert_eq!((end.len(), end.byte_offset(), sim.counters().calls), (0, 32, calls));
        assert_eq!(eight.slice(8..9).unwrap_err(), Error::OutOfRange { start: 8, end: 9, len: 8 });
    }
    Ok(())
}

#[test]
fn sizes_past_32_bits_are_exact_and_those_past_64_are_errors() -> Result<()> {
    let Rig { memory, .. } =
        &Rig::with(Sim::new(Profile::Discrete, 11).with_capacity(16 << 30), Config::new());
    let shape = Shape::new(&[69, 31_527_848])?;
    let mut buffer = memory.alloc::<f32>(shape)?;
    let last = shape.position(&[68, 31_527_847])?;
    assert_eq!(buffer.slice(last..)?.byte_offset(), 8_701_686_044);
    buffer.set(last, 1.5)?;
    assert_eq!((buffer.get(last)?, buffer.get(last - (1 << 30))?), (1.5, 0.0));

    assert!(matches!(
        memory.alloc::<u8>(usize::MAX),
        Err(Error::TooLarge { requested: u64::MAX, .. })
    ));
    assert!(matches!(memory.alloc::<f32>(usize::MAX), Err(Error::Overflow { element: 4, .. })));
    assert_eq!(
        memory.alloc::<u8>([1 << 32, 1 << 32]).unwrap_err(),
        Error::ShapeOverflow { axis: 1 }
    );
    assert!(
        buffer.slice(..=usize::MAX).is_err() && buffer.copy_within(..2, usize::MAX).wait().is_err()
    );
    Ok(())
}

#[test]
fn a_buffer_past_the_device_limit_is_too_large_and_growth_stays_below_it() -> Result<()> {
    let sim = Sim::new(Profile::Discrete, 13).with_capacity(64 << 30).with_largest_region(16 << 30);
    let Rig { sim, memory } = &Rig::with(sim, Config::new().region_size(32 << 30));
    let error = memory.alloc::<u8>(18_300_780_544).unwrap_err();
    assert_eq!(error, Error::TooLarge { requested: 18_300_780_544, limit: 16 << 30 });
    assert!(["18300780544", "17179869184"].iter().all(|number| error.to_string().contains(number)));

    let _buffers = [
        memory.alloc::<u8>(10 * GIB)?,
        memory.alloc::<u8>(10 * GIB)?,
        memory.alloc::<u8>(16 * GIB)?,
    ];
    assert_eq!(sim.counters().largest_request, 16 << 30);
    Ok(())
}

#[test]
fn one_dram_has_one_budget_and_the_drivers_free_figure_refuses_nothing() -> Result<()> {
    let sim = Sim::new(Profile::Jetson, 14);
    let Rig { memory, .. } = &Rig::with_budget(sim, 8 * GIB);
    assert_eq!(memory.driver_free_bytes(), Some(4 << 30));
    let on_device = memory.alloc_with::<u8>(5 * GIB, Options::device_only())?;
    let refused = shortage(memory.alloc_with::<u8>(5 * GIB, Options::pinned()), Cause::Budget);
    assert_eq!((refused.total, refused.used), (8 << 30, 5 << 30));
    drop(on_device);
    memory.alloc_with::<u8>(5 * GIB, Options::pinned())?;

    let Rig { memory, .. } = &Rig::with_budget(Sim::new(Profile::Discrete, 14), 8 * GIB);
    let _on_device = memory.alloc_with::<u8>(5 * GIB, Options::device_only())?;
    let _pinned = memory.alloc_with::<u8>(5 * GIB, Options::pinned())?;
    assert_eq!((memory.stats().device.used, memory.stats().host.used), (5 << 30, 5 << 30));
    Ok(())
}

#[test]
fn a_driver_that_refuses_is_told_apart_from_the_budget() -> Result<()> {
    let Rig { memory, .. } =
        &Rig::with_budget(Sim::new(Profile::Discrete, 1).with_capacity(1 << 20), GIB);
    let _fits_when_asked_for_exactly = memory.alloc::<u8>(1 << 19)?;
    shortage(memory.alloc::<u8>(1 << 20), Cause::DeviceLimit);
    assert_eq!(memory.stats().failures, 1);
    Ok(())
}
