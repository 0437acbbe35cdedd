//! Under an RTOS, a task that waits for DMA sleeps until the interrupt wakes it.
//!
//! `port.rs` plugs the kernel's mutex and semaphores into a memory. The example runs on the host:
//! `freertos.rs` only has the shape of FreeRTOS's API, and tasks and hardware are threads.
//!
//! Run it with `cargo run --example rtos`.
#![allow(unsafe_code)]

mod freertos;
mod port;
#[cfg(test)]
mod tests;
mod watch;

use std::mem::MaybeUninit;
use std::sync::mpsc::{self, Sender};
use std::{ptr, thread};

use hetmem::embedded::cache::NoCache;
use hetmem::embedded::{Dram, Region};
use hetmem::{Config, Fence, Fixed, Manager, Result};
use port::{Sleep, TaskLock};
use watch::{Looks, Watched};

const TASKS: u8 = 3;
const LEN: usize = 64;

static mut SRAM: [MaybeUninit<u8>; 1024] = [MaybeUninit::uninit(); 1024];
static MEMORY: Manager<Dram<NoCache, Watched<Sleep>>, TaskLock, Fixed<8, 1, 4>> = {
    let arena = &raw mut SRAM;
    // SAFETY: nothing else names `SRAM`.
    let sram = unsafe { Region::from_raw("SRAM", arena) };
    // SAFETY: the host's memory is coherent, and has one map of addresses.
    Manager::new(
        unsafe { Dram::new([sram], NoCache, Watched(Sleep { timeout: 10_000 })) },
        Config::new(),
    )
};

/// What a driver would write to a DMA channel's registers, and keep for its interrupt.
struct Transfer {
    channel: u8,
    address: usize,
    fence: Fence,
}

/// A task: receives a block on a channel of its own.
fn receive(channel: u8, controller: &Sender<Transfer>) -> Result<Looks> {
    let queue = MEMORY.queue()?;
    let mut block = MEMORY.alloc::<u8>(LEN)?;
    let guard = block.device_overwrite(.., &queue)?;
    let address = guard.address().expect("shared RAM has addresses") as usize;
    let transfer = Transfer { channel, address, fence: guard.finish()? };
    controller.send(transfer).expect("the controller is running");

    // The task sleeps here.
    assert_eq!(*block.read(..)?, [channel + 1; LEN]);
    Ok(watch::looks())
}

/// The hardware: moves the bytes, and raises its interrupt.
fn complete(transfer: &Transfer) {
    let target = ptr::with_exposed_provenance_mut::<u8>(transfer.address);
    // SAFETY: the block is with the device until its fence is signalled.
    unsafe { target.write_bytes(transfer.channel + 1, LEN) };
    // The whole of the handler. Signalling takes no lock.
    // SAFETY: the channel's one transfer has just ended.
    freertos::interrupt(|| unsafe { MEMORY.backend().signal(transfer.fence) });
}

/// Lets every task wait at once, and then completes their transfers one by one, last first.
fn run() -> Result<Vec<Looks>> {
    port::init();
    let tasks = Vec::from_iter((0..TASKS).map(|channel| {
        let (controller, started) = mpsc::channel();
        let task = thread::spawn(move || receive(channel, &controller));
        (task, started.recv().expect("the task starts a transfer"))
    }));
    let finish = |(task, transfer): (thread::JoinHandle<_>, Transfer)| {
        freertos::vTaskDelay(50);
        complete(&transfer);
        task.join().expect("the task gets its bytes")
    };
    tasks.into_iter().rev().map(finish).collect()
}

fn main() -> Result<()> {
    for Looks { count, saw_it_done } in run()? {
        let end = if saw_it_done { "was woken" } else { "was not woken" };
        println!("a task looked at its fence {count} times, and {end}");
    }
    Ok(())
}
