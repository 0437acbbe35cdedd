//! **Not FreeRTOS:** a stand-in with the shape of its C API, built on the host's threads. It has no
//! priorities. Firmware has bindings to the real kernel here.
//!
//! It is strict where the kernel would crash: a call from the wrong context panics.
#![allow(unsafe_code, non_snake_case, non_upper_case_globals)]

use std::cell::Cell;
use std::sync::{Condvar, LazyLock, Mutex};
use std::time::{Duration, Instant};

/// A count of ticks, each a millisecond.
pub type TickType = u32;
pub type BaseType = i32;
pub type SemaphoreHandle = *mut Queue;

pub const pdFALSE: BaseType = 0;
pub const pdTRUE: BaseType = 1;
pub const portMAX_DELAY: TickType = TickType::MAX;

pub struct Queue {
    available: Mutex<bool>,
    given: Condvar,
}

thread_local!(static IN_INTERRUPT: Cell<bool> = const { Cell::new(false) });

/// Runs `handler` as the hardware would run an interrupt.
pub fn interrupt(handler: impl FnOnce()) {
    IN_INTERRUPT.set(true);
    handler();
    IN_INTERRUPT.set(false);
}

pub fn xPortIsInsideInterrupt() -> BaseType {
    IN_INTERRUPT.get().into()
}

/// The host's scheduler switches tasks by itself.
pub fn portYIELD_FROM_ISR(_switch: BaseType) {
    assert!(IN_INTERRUPT.get(), "only an interrupt may call this");
}

pub fn xTaskGetTickCount() -> TickType {
    static BOOT: LazyLock<Instant> = LazyLock::new(Instant::now);
    BOOT.elapsed().as_millis() as TickType
}

pub fn vTaskDelay(ticks: TickType) {
    assert!(!IN_INTERRUPT.get(), "an interrupt may not block");
    std::thread::sleep(Duration::from_millis(ticks.into()));
}

pub fn xSemaphoreCreateMutex() -> SemaphoreHandle {
    create(true)
}

pub fn xSemaphoreCreateBinary() -> SemaphoreHandle {
    create(false)
}

/// # Safety
///
/// The handle came from one of the functions that create one.
pub unsafe fn xSemaphoreTake(handle: SemaphoreHandle, ticks: TickType) -> BaseType {
    assert!(!IN_INTERRUPT.get(), "an interrupt may not take a mutex or a semaphore");
    // SAFETY: the caller's promise; no queue is ever freed.
    let queue = unsafe { &*handle };
    let (available, timeout) =
        (queue.available.lock().unwrap(), Duration::from_millis(ticks.into()));
    let (mut available, _) =
        queue.given.wait_timeout_while(available, timeout, |available| !*available).unwrap();
    std::mem::take(&mut *available).into()
}

/// # Safety
///
/// As for [`xSemaphoreTake`].
pub unsafe fn xSemaphoreGive(handle: SemaphoreHandle) -> BaseType {
    assert!(!IN_INTERRUPT.get(), "an interrupt must call `xSemaphoreGiveFromISR`");
    // SAFETY: the caller's promise; no queue is ever freed.
    give(unsafe { &*handle })
}

/// # Safety
///
/// As for [`xSemaphoreTake`].
pub unsafe fn xSemaphoreGiveFromISR(handle: SemaphoreHandle, switch: &mut BaseType) -> BaseType {
    assert!(IN_INTERRUPT.get(), "only an interrupt may call this");
    *switch = pdTRUE;
    // SAFETY: the caller's promise; no queue is ever freed.
    give(unsafe { &*handle })
}

fn create(available: bool) -> SemaphoreHandle {
    Box::into_raw(Box::new(Queue { available: Mutex::new(available), given: Condvar::new() }))
}

fn give(queue: &Queue) -> BaseType {
    let was_available = std::mem::replace(&mut *queue.available.lock().unwrap(), true);
    queue.given.notify_one();
    (!was_available).into()
}
