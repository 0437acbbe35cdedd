//! AArch64 at EL1, with the MMU and the caches on.

use core::arch::{asm, global_asm};
use core::ops::Range;

use hetmem::embedded::cache::Aarch64;

pub type Cache = Aarch64;
pub const CACHE: Cache = Aarch64;

// Each is one 2 MiB block of the page table below.
const FIRMWARE: usize = 0x4020_0000;
pub const CACHED_RAM: usize = 0x4040_0000;
pub const UNCACHED_RAM: usize = 0x4060_0000;

pub const VIRTIO_SLOTS: Range<usize> = 0x0A00_0000..0x0A00_4000;
pub const VIRTIO_SLOT_BYTES: usize = 0x200;

const GIC: usize = 0x0800_0000;

/// Memory types 0, 1 and 2: device, write-back, and not cached.
const MAIR: u64 = 0x44_FF_00;
/// 2 GiB of addresses from `TTBR0_EL1` alone, in 4 KiB tables that are cached and shared.
const TCR: u64 = 33 | 0x35 << 8 | 1 << 23;
/// The MMU, the data cache and the instruction cache.
const SCTLR_ENABLES: u64 = 1 | 1 << 2 | 1 << 12;
const NEVER_EXECUTE: u64 = 3 << 53;

/// A page table's entry for a block that is shared between cores, and mapped to its own address.
const fn block(address: usize, memory_type: u64) -> u64 {
    address as u64 | 0x701 | memory_type << 2
}

global_asm!(
    r#"
    .section .text.start, "ax"
    .global _start, _start_second
    _start:
        ldr x0, =__bss_start
        ldr x1, =__bss_end
    1:  cmp x0, x1
        b.hs 2f
        stp xzr, xzr, [x0], 16
        b 1b
    2:  ldr x0, =__first_stack
        ldr x1, ={first}
        b 3f
    _start_second:
        ldr x0, =__second_stack
        ldr x1, ={second}
    3:  mov sp, x0
        mov x0, 3 << 20         // Rust uses the floating-point registers.
        msr cpacr_el1, x0
        ldr x0, =vectors
        msr vbar_el1, x0
        ldr x0, ={mair}         // Atomics need cached memory, and so the MMU.
        msr mair_el1, x0
        ldr x0, ={tcr}
        msr tcr_el1, x0
        ldr x0, =level_1
        msr ttbr0_el1, x0
        tlbi vmalle1
        dsb sy
        isb
        mrs x0, sctlr_el1
        ldr x2, ={enables}
        orr x0, x0, x2
        msr sctlr_el1, x0
        isb
        ldr x0, ={gic}          // The virtual timer's interrupt stays masked, but ends a `wfi`.
        add x2, x0, 0x10000
        mov w3, 1 << 27
        str w3, [x0, 0x100]     // GICD_ISENABLER0
        mov w3, 0xFF
        str w3, [x2, 4]         // GICC_PMR
        mov w3, 1
        str w3, [x0]            // GICD_CTLR
        str w3, [x2]            // GICC_CTLR
        br x1
        .ltorg

    .balign 2048
    vectors:
    .rept 16
        .balign 128
        mrs x0, esr_el1
        mrs x1, elr_el1
        b {trap}
    .endr

    .section .rodata.page_table, "a"
    .balign 4096
    level_2:
        .quad 0, {firmware}, {cached}, {uncached}
    .balign 4096, 0
    level_1:
        .quad {devices}, level_2 + 3
    "#,
    first = sym crate::first_core,
    second = sym crate::second_core,
    trap = sym super::trap,
    gic = const GIC,
    mair = const MAIR,
    tcr = const TCR,
    enables = const SCTLR_ENABLES,
    devices = const block(0, 0) | NEVER_EXECUTE,
    firmware = const block(FIRMWARE, 1),
    cached = const block(CACHED_RAM, 1) | NEVER_EXECUTE,
    uncached = const block(UNCACHED_RAM, 2) | NEVER_EXECUTE,
);

macro_rules! system_register {
    ($name:literal) => {{
        let value: usize;
        // SAFETY: reading these registers has no effect.
        unsafe { asm!(concat!("mrs {}, ", $name), out(reg) value, options(nomem, nostack)) };
        value
    }};
}

pub fn core_index() -> usize {
    system_register!("mpidr_el1") & 0xFF
}

pub fn ticks() -> usize {
    system_register!("cntvct_el0")
}

pub fn ticks_per_second() -> usize {
    system_register!("cntfrq_el0")
}

pub fn sleep(ticks: usize) {
    // SAFETY: nothing else uses this core's virtual timer.
    unsafe {
        asm!(
            "msr cntv_tval_el0, {ticks}",
            "msr cntv_ctl_el0, {enable}",
            "isb",
            "wfi",
            ticks = in(reg) ticks,
            enable = in(reg) 1_usize,
            options(nomem, nostack),
        );
    }
}

pub fn start_second_core() {
    const PSCI_CPU_ON: usize = 0xC400_0003;
    // SAFETY: the call starts core 1 on a stack of its own, and refuses if it is already running.
    unsafe {
        asm!(
            "dsb sy",
            "adr x2, _start_second",
            "hvc 0",
            in("x0") PSCI_CPU_ON,
            in("x1") 1_usize,
            clobber_abi("C"),
        );
    }
}
