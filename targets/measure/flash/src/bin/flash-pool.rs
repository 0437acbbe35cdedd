//! The baseline and the pool. It links only if nothing in it can panic.
#![no_std]
#![no_main]
#![allow(unsafe_code)]

use core::hint::black_box;

#[cortex_m_rt::entry]
fn main() -> ! {
    flash::finish(flash::copy_and_fill() && black_box(flash::use_pool()).is_ok())
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    // SAFETY: nothing defines the symbol, so a program that could call it does not link.
    unsafe extern "C" {
        safe fn the_pool_has_a_panic_path() -> !;
    }
    the_pool_has_a_panic_path()
}
