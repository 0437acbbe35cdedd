//! Rule 12: empty is ordinary, whether there are no elements or they have no size.

use hetmem::{Contents, Memory, Options, Result, cpu};

use super::{on_each, paint};

/// Has no size, but an alignment.
type Nothing = [u64; 0];

#[test]
fn any_number_of_elements_of_no_size_need_no_driver() {
    on_each(|sim, memory| {
        let queue = memory.queue()?;
        let calls = sim.counters().calls;
        let mut buffer = memory.alloc::<Nothing>(usize::MAX)?;
        let slice = buffer.write(1..)?;
        assert!(slice.len() == usize::MAX - 1 && slice.as_ptr().is_aligned());
        drop(slice);
        buffer.fill(.., []).wait()?;
        buffer.fill_on(.., [], &queue)?;
        buffer.copy_within(1.., 0).wait()?;
        buffer.set(usize::MAX - 1, [])?;
        assert_eq!(buffer.device_mut(.., &queue)?.byte_len(), 0);
        assert!(buffer.cast::<u8>()?.is_empty());

        let (last, middle) = (buffer.split_off(9)?, buffer.split_off(5)?);
        assert!(buffer.join(middle).is_ok() && buffer.join(last).is_ok());
        assert_eq!(buffer.to_vec()?.len(), usize::MAX);
        assert_eq!(sim.counters().calls, calls);
        Ok(())
    });
}

#[test]
fn a_tensor_of_such_elements_is_sliced_and_copied_without_a_driver() {
    on_each(|sim, memory| {
        let (mut tensor, small) = (memory.tensor::<()>([9, 9])?, memory.tensor::<()>([3, 2])?);
        tensor.set((..3, 4..6), &small).wait()?;
        tensor.slice_mut((.., 1))?.fill(()).wait()?;
        tensor.slice_mut((.., 1))?.copy_from_slice(&[(); 9]).wait()?;
        assert_eq!(tensor.get((.., 1)).wait()?.to_vec()?.len(), 9);
        assert_eq!(tensor.slice((.., ..2))?.read()?.runs().count(), 9);
        assert_eq!(sim.counters().calls, 0);
        Ok(())
    });
}

#[test]
fn a_cpu_kernel_gets_aligned_slices_of_nothing() -> Result<()> {
    let memory = Memory::new(cpu::Cpu::new());
    let queue = memory.queue()?;
    let (mut many, mut none) = (memory.alloc::<Nothing>(5)?, memory.alloc::<u64>(0)?);
    assert_eq!(cpu::output(&mut many.device_mut(.., &queue)?)?.len(), 5);
    assert!(cpu::output(&mut none.device_mut(.., &queue)?)?.as_ptr().is_aligned());
    Ok(())
}

#[test]
fn an_empty_range_of_a_busy_buffer_waits_for_nothing() {
    on_each(|sim, memory| {
        let (queue, mut buffer) = (memory.queue()?, memory.alloc_with(512, Options::unified())?);
        drop(paint(sim, &mut buffer, &queue, 1)?);
        let calls = sim.counters().calls;
        for at in [0, 300, 512] {
            buffer.map_mut(at..at, Contents::Discard).try_now()?;
            buffer.fill(at..at, 2).try_now()?;
            buffer.copy_from_slice(at, &[]).try_now()?;
            buffer.copy_within(..0, at).try_now()?;
            buffer.mark_host_dirty(at..at, Contents::Keep)?;
        }
        assert_eq!(sim.counters().calls, calls);
        assert_eq!(buffer.to_vec()?, [1; 512]);
        Ok(())
    });
}
