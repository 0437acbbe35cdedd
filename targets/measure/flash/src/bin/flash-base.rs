//! The baseline: start-up code, `memcpy` and `memset`.
#![no_std]
#![no_main]

#[cortex_m_rt::entry]
fn main() -> ! {
    flash::finish(flash::copy_and_fill())
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    flash::finish(false)
}
