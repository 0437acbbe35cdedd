//! The operations on tokio, with devices that run by themselves.

use std::future::poll_fn;
use std::pin::pin;
use std::time::Duration;

use hetmem::backend::FaultKind;
use hetmem::sim::{Profile, Sim};
use hetmem::{Contents, Error, Intent, Memory, Result};
use tokio::runtime::Builder;
use tokio::task::yield_now;
use tokio::time::{sleep, timeout};

use crate::cases::CASES;
use crate::scene::{LEN, Modelled, Rig, Scene, Setup, invert};

const MOMENT: Duration = Duration::from_millis(20);

/// Spawns the test on one thread and then on several, so its future must be `Send`.
fn on_each_runtime<F: Future<Output = Result<()>> + Send + 'static>(test: fn() -> F) {
    let mut threads = Builder::new_multi_thread();
    threads.worker_threads(4);
    for mut builder in [Builder::new_current_thread(), threads] {
        let runtime = builder.enable_time().build().unwrap();
        let task = runtime.spawn(test());
        let ended = runtime.block_on(async { timeout(Duration::from_secs(300), task).await });
        ended.expect("a task was never woken").unwrap().unwrap();
    }
}

/// The output, and how many polls it took.
async fn counted<F: Future>(future: F) -> (F::Output, usize) {
    let (mut future, mut polls) = (pin!(future), 0);
    let output = poll_fn(|context| {
        polls += 1;
        future.as_mut().poll(context)
    });
    (output.await, polls)
}

/// A buffer whose kernel cannot run until its queue is resumed.
fn held(profile: Profile) -> Result<(Rig, Modelled)> {
    let rig = Rig::new(Sim::new(profile, 0))?;
    rig.sim.hold(rig.kernels.id());
    let modelled = rig.buffer(Intent::Plain, 0..LEN, 1)?;
    Ok((rig, modelled))
}

async fn until_a_task_waits(sim: &Sim) {
    while sim.waiting_tasks() == 0 {
        yield_now().await;
    }
}

#[test]
fn every_operation_is_polled_once_for_each_wait() {
    on_each_runtime(|| async {
        for setup in Profile::all().flat_map(Setup::all).filter(|setup| setup.split) {
            for case in CASES.iter().filter(|case| setup.suits(case)) {
                let waits = Scene::new(setup, 0, Sim::stepped)?.complete(case)?;
                let mut scene = Scene::new(setup, 0, Sim::lazy)?;
                let expected = scene.after(case);
                let (result, polls) = counted((case.start)(&mut scene)).await;
                assert_eq!((result, polls), (Ok(()), waits + 1), "{} on {setup:?}", case.name);
                scene.target.model = expected;
                scene.check()?;
                scene.close(false)?;
            }
        }
        Ok(())
    });
}

#[test]
fn a_task_sleeps_for_as_long_as_the_device_is_busy() {
    on_each_runtime(|| async {
        let (rig, Modelled { buffer, model }) = held(Profile::Noncoherent)?;
        let reader =
            tokio::spawn(counted(async move { buffer.map(..).await.map(|bytes| *bytes == model) }));
        until_a_task_waits(&rig.sim).await;
        sleep(MOMENT).await;
        assert!(!reader.is_finished());
        rig.sim.resume(rig.kernels.id());
        assert_eq!(reader.await.unwrap(), (Ok(true), 2));
        rig.close(false)
    });
}

#[test]
fn a_timeout_or_an_abort_gives_up_only_the_wait() {
    on_each_runtime(|| async {
        for profile in Profile::all() {
            let (rig, Modelled { buffer, model }) = held(profile)?;
            let aborted = rig.buffer(Intent::Plain, 0..LEN, 2)?.buffer;
            let aborted = tokio::spawn(async move { aborted.synchronize().await });
            until_a_task_waits(&rig.sim).await;
            aborted.abort();
            assert!(aborted.await.unwrap_err().is_cancelled());
            assert!(timeout(MOMENT, buffer.map(..)).await.is_err());

            rig.sim.resume(rig.kernels.id());
            assert!(*buffer.map(..).await? == model);
            drop(buffer);
            rig.close(false)?;
        }
        Ok(())
    });
}

#[test]
fn losing_the_device_ends_the_wait_with_an_error() {
    on_each_runtime(|| async {
        let (rig, Modelled { buffer, .. }) = held(Profile::Discrete)?;
        let reader = tokio::spawn(async move { buffer.map(..).await.map(drop) });
        until_a_task_waits(&rig.sim).await;
        rig.sim.lose();
        let ended = reader.await.unwrap();
        assert!(matches!(ended, Err(Error::Backend(fault)) if fault.kind == FaultKind::Lost));
        Ok(())
    });
}

#[test]
fn tasks_share_a_memory_and_the_parts_of_a_buffer() {
    on_each_runtime(|| async {
        for profile in Profile::all() {
            let sim = Sim::new(profile, 3);
            let memory = Memory::new(sim.clone());
            let (mut rest, mut tasks) = (memory.alloc::<u8>(5 * LEN)?, Vec::new());
            for _ in 0..4 {
                let mut part = rest.split_off(rest.len() - LEN)?;
                let (sim, queue) = (sim.clone(), memory.queue()?);
                tasks.push(tokio::spawn(async move {
                    for round in 0..50 {
                        part.fill(.., round).await?;
                        let guard = part.map_device_mut(.., Contents::Keep, &queue).await?;
                        sim.launch(&[&guard], |args| invert(args.output(0)))?;
                        drop(guard);
                        assert!(*part.map(..).await? == [!round; LEN]);
                    }
                    Ok::<_, Error>(())
                }));
            }
            for task in tasks {
                task.await.unwrap()?;
            }
            memory.validate()?;
            assert_eq!(sim.misuses(), []);
        }
        Ok(())
    });
}
