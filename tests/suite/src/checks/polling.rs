//! Operations that are polled, awaited, tried or given up.

use std::mem;
use std::task::Poll;
use std::time::Duration;

use hetmem::{Busy, Contents, Error, Flags, Operation, Pending, Side};

use crate::expect::{Outcome, case, ensure, holds, refused, same_bytes};
use crate::task::Task;
use crate::trial::{LEN, PATIENCE, Start, Trial, advance, noise, polled};

/// Each operation ends by polling alone, even when it starts behind a kernel.
pub fn every_operation(t: &Trial<'_>) -> Outcome {
    each_operation(t, Driver::Polls)
}

/// The same for a task that is polled only when the device wakes it.
pub fn awaited(t: &Trial<'_>) -> Outcome {
    each_operation(t, Driver::Task)
}

enum Driver {
    Polls,
    Task,
}

impl Driver {
    #[track_caller]
    fn run<O: Operation>(&self, pending: Pending<O>) -> Outcome<O::Output> {
        match self {
            Self::Polls => polled(pending),
            Self::Task => Task::new().run(pending),
        }
    }
}

fn each_operation(t: &Trial<'_>, driver: Driver) -> Outcome {
    let (mut buffer, mut model) = t.prepared(Start::Mixed, 1)?;
    let mut copy = driver.run(t.memory.request::<u8>(LEN, t.options))?;
    driver.run(copy.copy_from(0, &buffer))?;
    holds(&copy, &model)?;

    t.kernels.step(&mut driver.run(buffer.map_device_mut(.., Contents::Keep, &t.queue))?)?;
    advance(&mut model);
    driver.run(buffer.copy_within(..3000, 5))?;
    model.copy_within(..3000, 5);

    t.step(&mut buffer, &mut model, .., &t.queue)?;
    driver.run(buffer.slice_mut(1..3001)?.cast_mut::<[u8; 3]>()?.fill(.., [1, 2, 3]))?;
    model[1..3001].copy_from_slice(&[1, 2, 3].repeat(1000));

    t.step(&mut buffer, &mut model, .., &t.queue)?;
    model[500..3500].copy_from_slice(&noise(2, 3000));
    driver.run(buffer.copy_from_slice(500, &model[500..3500]))?;

    t.step(&mut buffer, &mut model, .., &t.queue)?;
    let mut out = vec![0; LEN];
    driver.run(buffer.copy_to_slice(0, &mut out))?;
    same_bytes(&out, &model)?;

    t.step(&mut buffer, &mut model, .., &t.queue)?;
    driver.run(buffer.synchronize())?;
    if t.has_slices() {
        t.step(&mut buffer, &mut model, .., &t.queue)?;
        same_bytes(&driver.run(buffer.map(..))?, &model)?;
    }
    t.step(&mut buffer, &mut model, .., &t.queue)?;
    driver.run(t.queue.finish())?;
    driver.run(t.memory.finish())?;
    holds(&buffer, &model)
}

pub fn try_now(t: &Trial<'_>) -> Outcome {
    if t.sample.flags.contains(Flags::POOLED) {
        drop(t.alloc(LEN)?);
        t.memory.request::<u8>(LEN, t.options).try_now()?;
    }
    t.memory.trim()?;
    if t.usage().reserved == 0 {
        refused!(t.memory.request::<u8>(LEN, t.options).try_now(), Error::Busy(Busy::MustGrow));
    }

    let (buffer, model) = t.prepared(Start::Device, 1)?;
    let mut out = vec![0; LEN];
    match buffer.copy_to_slice(0, &mut out).try_now() {
        Err(Error::Busy(_)) => {}
        done => {
            done?;
            same_bytes(&out, &model)?;
        }
    }
    buffer.ensure_on(Side::Device).wait()?;
    drop(buffer.map_device(.., &t.queue).try_now()?);
    if t.has_slices() {
        buffer.ensure_on(Side::Host).wait()?;
        same_bytes(&buffer.map(..).try_now()?, &model)?;
    }
    holds(&buffer, &model)
}

pub fn cancelled(t: &Trial<'_>) -> Outcome {
    (0..4).try_for_each(|polls| {
        case(polls, || {
            let (mut buffer, mut model) = t.prepared(Start::Mixed, 1)?;
            let mut synchronizing = buffer.synchronize();
            _ = (0..polls).find(|_| synchronizing.poll().is_ready());
            mem::forget(synchronizing);
            t.write(&mut buffer, &mut model, 500..1500, 2)?;
            t.step(&mut buffer, &mut model, .., &t.queue)?;

            let new = noise(3, LEN);
            let mut copying = buffer.copy_from_slice(0, &new);
            _ = (0..polls).find(|_| copying.poll().is_ready());
            drop(copying);
            let found = buffer.to_vec()?;
            ensure!((0..LEN).all(|at| found[at] == model[at] || found[at] == new[at]));
            holds(&buffer, &found)
        })
    })
}

pub fn stalled(t: &Trial<'_>) -> Outcome {
    let (mut buffer, mut model) = t.prepared(Start::Synchronized, 1)?;
    let stall = t.stall()?;
    t.step(&mut buffer, &mut model, .., &t.queue)?;
    refused!(buffer.synchronize().try_now(), Error::Busy(Busy::InFlight));
    refused!(t.memory.finish().try_now(), Error::Busy(Busy::InFlight));
    let mut out = vec![0; LEN];
    let mut reading = buffer.copy_to_slice(0, &mut out);
    ensure!((0..100).all(|_| reading.poll().is_pending()));
    drop(stall);
    polled(reading)?;
    same_bytes(&out, &model)
}

/// A task is not woken while the device is busy, and is once it has finished.
pub fn sleeps_until_woken(t: &Trial<'_>) -> Outcome {
    let (mut buffer, mut model) = t.prepared(Start::Synchronized, 1)?;
    let stall = t.stall()?;
    t.step(&mut buffer, &mut model, .., &t.queue)?;
    let (task, mut finishing) = (Task::new(), t.queue.finish());
    ensure!(task.poll(&mut finishing).is_pending());
    ensure!(!task.is_woken_within(Duration::from_millis(5)));
    drop(stall);
    ensure!(task.is_woken_within(PATIENCE));
    ensure!(task.poll(&mut finishing) == Poll::Ready(Ok(())));
    holds(&buffer, &model)
}
