//! The timer's tick, and delays.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use cortex_m::peripheral::{SYST, syst::SystClkSource};
use embedded_hal::delay::DelayNs;

const CYCLES_PER_MICRO: u32 = 16;
const MICROS_PER_TICK: u32 = 200;

static MICROS: AtomicU32 = AtomicU32::new(0);

pub fn start(mut timer: SYST) {
    timer.set_clock_source(SystClkSource::Core);
    timer.set_reload(MICROS_PER_TICK * CYCLES_PER_MICRO - 1);
    timer.clear_current();
    timer.enable_interrupt();
    timer.enable_counter();
}

/// Only the interrupt calls this, so a load and a store are enough.
pub fn tick() {
    MICROS.store(micros().wrapping_add(MICROS_PER_TICK), Relaxed);
}

/// The time of the latest tick.
pub fn micros() -> u32 {
    MICROS.load(Relaxed)
}

/// Delays by counting cycles.
pub struct Delay;

impl DelayNs for Delay {
    fn delay_ns(&mut self, nanos: u32) {
        cortex_m::asm::delay(nanos.div_ceil(1000) * CYCLES_PER_MICRO);
    }
}
