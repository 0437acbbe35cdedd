//! RV32 in machine mode.

use core::arch::{asm, global_asm};
use core::ops::Range;
use core::ptr;

use hetmem::embedded::cache;

#[cfg(not(feature = "zicbom"))]
pub type Cache = cache::NoCache;
#[cfg(not(feature = "zicbom"))]
pub const CACHE: Cache = cache::NoCache;

#[cfg(feature = "zicbom")]
pub type Cache = cache::Zicbom<64>;
#[cfg(feature = "zicbom")]
// SAFETY: the feature is for processors with blocks of this size.
pub const CACHE: Cache = unsafe { Cache::new() };

pub const CACHED_RAM: usize = 0x8020_0000;
/// On a chip with a cache, this must be a range that its physical memory attributes leave uncached.
pub const UNCACHED_RAM: usize = 0x8040_0000;

pub const VIRTIO_SLOTS: Range<usize> = 0x1000_1000..0x1000_9000;
pub const VIRTIO_SLOT_BYTES: usize = 0x1000;

/// The register that raises hart 1's software interrupt.
const SECOND_MSIP: usize = 0x0200_0004;
/// When each hart's timer interrupt is due, in 64 bits.
const MTIMECMP: usize = 0x0200_4000;

global_asm!(
    r#"
    .section .text.start, "ax"
    .global _start
    _start:
        la t0, 5f
        csrw mtvec, t0
        csrr t0, mhartid
        bnez t0, 3f

        la t0, __bss_start
        la t1, __bss_end
    1:  bgeu t0, t1, 2f
        sw zero, (t0)
        addi t0, t0, 4
        j 1b
    2:  la sp, __first_stack
        tail {first}

    3:  csrwi mie, 8            // Hart 1 sleeps until its software interrupt is pending.
    4:  wfi
        csrr t0, mip
        andi t0, t0, 8
        beqz t0, 4b
        fence
        la sp, __second_stack
        tail {second}

    .balign 4
    5:  csrr a0, mcause
        csrr a1, mepc
        tail {trap}
    "#,
    first = sym crate::first_core,
    second = sym crate::second_core,
    trap = sym super::trap,
);

macro_rules! control_register {
    ($name:literal) => {{
        let value: usize;
        // SAFETY: reading these registers has no effect.
        unsafe { asm!(concat!("csrr {}, ", $name), out(reg) value, options(nomem, nostack)) };
        value
    }};
}

pub fn core_index() -> usize {
    control_register!("mhartid")
}

pub fn ticks() -> usize {
    control_register!("time")
}

pub fn ticks_per_second() -> usize {
    10_000_000
}

pub fn sleep(ticks: usize) {
    const TIMER_INTERRUPT: usize = 1 << 7;
    // If the low half wraps between the two reads, the sleep only ends early.
    let high = control_register!("timeh") as u64;
    let due = (high << 32 | self::ticks() as u64) + ticks as u64;
    let compare = ptr::with_exposed_provenance_mut::<u32>(MTIMECMP + 8 * core_index());
    // SAFETY: nothing else uses this hart's timer. Its interrupt stays masked, but ends the `wfi`.
    unsafe {
        compare.add(1).write_volatile((due >> 32) as u32);
        compare.write_volatile(due as u32);
        asm!("csrw mie, {}", "wfi", in(reg) TIMER_INTERRUPT, options(nostack));
    }
}

pub fn start_second_core() {
    cache::Cache::barrier(&CACHE);
    // SAFETY: the register only wakes hart 1, which has a stack of its own.
    unsafe { ptr::with_exposed_provenance_mut::<u32>(SECOND_MSIP).write_volatile(1) };
}
