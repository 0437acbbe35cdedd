//! Tasks on bare metal, woken by a driver's signals.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::task::Poll::{Pending, Ready};

use hetmem::backend::{Backend, Mark, QueueId};
use hetmem::embedded::cache::NoCache;
use hetmem::embedded::{Dram, Region, Spin, Wait, Wakers};
use hetmem::{Config, CriticalSectionLock, Fence, Fixed, Manager, Options, Queue, Result};

use crate::Task;

type Ram = Manager<Dram<NoCache, Wakers<3>>, CriticalSectionLock, Fixed<8>>;

fn dram<W: Wait>(wait: W) -> Dram<NoCache, W> {
    // SAFETY: the host's memory is coherent, and has one map of addresses.
    unsafe {
        Dram::new([Region::new("RAM", vec![MaybeUninit::uninit(); 4096].leak())], NoCache, wait)
    }
}

fn ram() -> Ram {
    Manager::new(dram(Wakers::new(Spin)), Config::new())
}

fn signal(memory: &Ram, fence: Fence) {
    // SAFETY: no device stands behind these transfers.
    unsafe { memory.backend().signal(fence) }
}

/// The fence of a transfer that has started.
fn transfer(queue: &Queue<&Ram>) -> Result<Fence> {
    queue.memory().alloc::<u8>(8)?.device_overwrite(.., queue)?.finish()
}

#[test]
fn a_signal_wakes_only_the_tasks_whose_fence_it_completes() -> Result<()> {
    let memory = ram();
    let (uart, spi) = (memory.queue()?, memory.queue()?);
    let fences = [transfer(&uart)?, transfer(&uart)?, transfer(&spi)?];
    let mut tasks = fences.map(|fence| (Task::new(), memory.reached(fence)));
    for _ in 0..10 {
        tasks.iter_mut().for_each(|(task, future)| assert_eq!(task.poll(future), Pending));
    }
    for (signalled, wakes) in [(0, [1, 0, 0]), (2, [0, 0, 1]), (1, [0, 1, 0])] {
        signal(&memory, fences[signalled]);
        assert_eq!(tasks.each_ref().map(|(task, _)| task.wakes()), wakes);
        let (task, future) = &mut tasks[signalled];
        assert_eq!(task.poll(future), Ready(Ok(())));
    }
    Ok(())
}

#[test]
fn a_signal_between_the_poll_and_the_registration_is_not_lost() -> Result<()> {
    let (memory, task) = (ram(), Task::new());
    let fence = transfer(&memory.queue()?)?;
    signal(&memory, fence);
    memory.backend().wake_after(fence.mark(), &task.waker)?;
    assert_eq!(task.wakes(), 1);
    Ok(())
}

#[test]
fn a_task_that_awaits_two_fences_of_a_queue_is_woken_for_each() -> Result<()> {
    let (memory, task) = (ram(), Task::new());
    let queue = memory.queue()?;
    let fences = [transfer(&queue)?, transfer(&queue)?];
    let [mut first, mut second] = fences.map(|fence| memory.reached(fence));
    assert_eq!((task.poll(&mut first), task.poll(&mut second)), (Pending, Pending));
    signal(&memory, fences[0]);
    assert_eq!(task.wakes(), 1);
    assert_eq!((task.poll(&mut first), task.poll(&mut second)), (Ready(Ok(())), Pending));
    signal(&memory, fences[1]);
    assert_eq!((task.wakes(), task.poll(&mut second)), (1, Ready(Ok(()))));
    Ok(())
}

#[test]
fn a_full_table_forgets_no_task_and_clears_out_cancelled_ones() -> Result<()> {
    let memory = ram();
    let fence = transfer(&memory.queue()?)?;
    let wait = |task: &Task| assert_eq!(task.poll(&mut memory.reached(fence)), Pending);
    let tasks = [(); 6].map(|()| Task::new());
    tasks.iter().for_each(wait);
    assert_eq!(tasks.each_ref().map(Task::wakes), [1, 1, 1, 0, 0, 0]);
    signal(&memory, fence);
    assert_eq!(tasks.each_ref().map(Task::wakes), [0, 0, 0, 1, 1, 1]);
    Ok(())
}

#[test]
fn without_a_table_a_task_is_woken_at_once() {
    let (dram, task, queue) = (dram(Spin), Task::new(), QueueId::new(2));
    let value = dram.guard_opened(queue).unwrap().get();
    assert_eq!((dram.wake_after(Mark::new(queue, value), &task.waker), task.wakes()), (Ok(()), 1));
}

#[test]
fn awaiting_allocates_nothing() -> Result<()> {
    let (memory, task) = (ram(), Task::new());
    let queue = memory.queue()?;
    let program = async {
        let mut image = memory.tensor::<u8>([50, 60])?;
        drop(image.span_mut().device_mut(.., &queue)?);
        image.slice_mut((1..9, 2..5))?.fill(7).await?;
        drop(image.span_mut().device_mut(.., &queue)?);
        let sum: u8 = image.span().map(..).await?.iter().sum();
        drop(image.span().device(.., &queue)?);
        drop(image);
        memory.request::<u8>(3000, Options::plain()).await.map(|_| sum)
    };
    let (mut program, mut sleeps) = (std::pin::pin!(program), 0);
    let heap = allocation_counter::measure(|| {
        loop {
            if let Ready(sum) = task.poll(&mut program) {
                return assert_eq!(sum, Ok(8 * 3 * 7));
            }
            sleeps += 1;
            // SAFETY: no transfer is ever started.
            unsafe { memory.backend().signal_all(queue.id()) };
            assert_eq!(task.wakes(), 1);
        }
    });
    assert_eq!((sleeps, heap.count_total), (3, 0));
    Ok(())
}
