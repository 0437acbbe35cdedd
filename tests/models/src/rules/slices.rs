//! Rule 1: safe code cannot see stale data, race the device or use freed memory.

use std::cell::Cell;
use std::mem;
use std::ops::{Bound, RangeBounds};
use std::task::Poll;

use hetmem::sim::Profile;
use hetmem::{Busy, Contents, Error, Extent, Memory, Options, Result, Shape, cpu};

use super::{lazy, on_each, paint};

/// Is `0..4` when first asked, and reaches far past any buffer afterwards.
#[derive(Default)]
struct Growing(Cell<bool>);

impl RangeBounds<usize> for Growing {
    fn start_bound(&self) -> Bound<&usize> {
        Bound::Included(&0)
    }

    fn end_bound(&self) -> Bound<&usize> {
        Bound::Excluded(if self.0.replace(true) { &(1 << 30) } else { &4 })
    }
}

#[test]
fn a_range_that_changes_its_answer_is_held_to_the_first() {
    on_each(|_, memory| {
        let (queue, mut buffer) = (memory.queue()?, memory.alloc::<u8>(8)?);
        assert_eq!(buffer.read(Growing::default())?.len(), 4);
        assert_eq!(buffer.write(Growing::default())?.len(), 4);
        assert_eq!(buffer.device_mut(Growing::default(), &queue)?.len(), 4);
        assert_eq!(buffer.slice_mut(Growing::default())?.len(), 4);
        buffer.fill(Growing::default(), 7).wait()?;
        buffer.copy_within(Growing::default(), 1).wait()?;
        assert_eq!(buffer.to_vec()?, [7, 7, 7, 7, 7, 0, 0, 0]);
        Ok(())
    });
}

#[test]
fn an_extent_whose_count_belies_its_shape_gives_no_tensor_beyond_its_buffer() {
    struct Liar;
    impl Extent for Liar {
        fn shape(&self) -> Result<Shape> {
            Shape::new(&[100, 100])
        }

        fn elements(&self) -> Result<usize> {
            Ok(1)
        }
    }

    on_each(|_, memory| {
        assert_eq!(memory.tensor::<u8>(Liar)?.span().len(), 10_000);
        let short = memory.alloc::<u8>(Liar)?;
        assert!(short.view().shaped(Liar).is_err() && short.pitched(Liar, 0, 100).is_err());
        Ok(())
    });
}

#[test]
fn swapped_buffers_and_views_keep_their_own_memory_and_work() {
    on_each(|sim, memory| {
        let other = lazy(Profile::Noncoherent);
        let elsewhere = Memory::new(other.clone());
        let (mut first, mut second) = (memory.alloc::<u8>(512)?, elsewhere.alloc::<u8>(64)?);
        drop(paint(sim, &mut first, &memory.queue()?, 1)?);
        drop(paint(&other, &mut second, &elsewhere.queue()?, 2)?);

        mem::swap(&mut first, &mut second);
        let (mut short, mut long) = (first.view_mut(), second.split_at_mut(256)?.1);
        mem::swap(&mut short, &mut long);
        assert_eq!((&*short.write(..)?, &*long.write(..)?), (&[1; 256][..], &[2; 64][..]));
        Ok(())
    });
}

#[test]
fn a_finished_operation_gives_no_second_guard() {
    on_each(|_, memory| {
        let mut buffer = memory.alloc::<u8>(8)?;
        let mut mapping = buffer.map_mut(.., Contents::Keep);
        let _first = match mapping.poll() {
            Poll::Ready(guard) => guard?,
            Poll::Pending => panic!("nothing is in flight"),
        };
        assert!(matches!(mapping.poll(), Poll::Ready(Err(Error::Invalid(_)))));
        assert!(matches!(mapping.wait(), Err(Error::Invalid(_))));
        Ok(())
    });
}

#[test]
fn discarded_bytes_do_not_change_under_their_slice() {
    on_each(|sim, memory| {
        let (queue, mut buffer) = (memory.queue()?, memory.alloc::<u8>(1024)?);
        drop(paint(sim, &mut buffer, &queue, 1)?);
        let slice = buffer.overwrite(..)?;
        let first = slice.to_vec();
        sim.drain();
        assert_eq!(*slice, first);
        Ok(())
    });
}

#[test]
fn exclusive_memory_is_not_handed_over_from_under_another_parts_slice() -> Result<()> {
    let memory = Memory::new(lazy(Profile::Jetson));
    let (queue, mut left) = (memory.queue()?, memory.alloc_with::<u8>(512, Options::unified())?);
    left.fill(.., 7).wait()?;
    let (mut empty, mut right) = (left.split_off(512)?, left.split_off(256)?);

    let slice = left.read(..)?;
    drop(empty.device_mut(.., &queue)?);
    assert_eq!(right.device_mut(.., &queue).err(), Some(Error::Busy(Busy::OtherSide)));
    assert_eq!(right.fill_on(.., 1, &queue), Err(Error::Busy(Busy::OtherSide)));
    assert_eq!(*slice, [7; 256]);
    Ok(())
}

#[test]
fn a_part_that_is_borrowed_uniquely_does_not_let_another_parts_slice_move() {
    on_each(|_, memory| {
        let movable = || memory.alloc_with::<u8>(512, Options::plain().movable());
        let (hole, mut left, queue) = (movable()?, movable()?, memory.queue()?);
        left.write(..)?.fill(7);
        let mut right = left.split_off(256)?;
        drop(hole);

        let slice = left.read(..)?;
        drop(right.device_mut(.., &queue)?);
        memory.finish().wait()?;
        assert_eq!(memory.compact(u64::MAX).wait()?, 0);
        memory.set_budget(0)?;
        assert!(!right.info()?.evicted);
        assert_eq!(*slice, [7; 256]);
        Ok(())
    });
}

#[test]
fn only_the_cpus_own_guards_become_slices() {
    on_each(|_, memory| {
        let (queue, mut buffer) = (memory.queue()?, memory.alloc::<u8>(8)?);
        let mut guard = buffer.device_mut(.., &queue)?;
        assert_eq!(cpu::input(&guard), Err(Error::OtherMemory));
        assert_eq!(cpu::output(&mut guard), Err(Error::OtherMemory));
        Ok(())
    });
}

#[test]
fn a_cpu_kernel_gets_no_misaligned_slice_from_a_cast() -> Result<()> {
    let memory = Memory::new(cpu::Cpu::new());
    let queue = memory.queue()?;
    let bytes = vec![0_u8; 64].leak();
    let odd = bytes.as_ptr().align_offset(8) + 1;
    let buffer = hetmem::Buffer::pin(&memory, &mut bytes[odd..odd + 32])?;

    for start in 0..8 {
        assert!(buffer.slice(start..start + 8)?.cast::<u64>().is_err());
    }
    assert_eq!(cpu::input(&buffer.device(.., &queue)?)?, [0; 32]);
    Ok(())
}
