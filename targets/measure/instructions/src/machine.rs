//! Start-up, and the processor's count of instructions.
#![allow(unsafe_code)]

use core::arch::{asm, global_asm};
use core::hint::black_box;

global_asm!(
    ".section .text.start, \"ax\"",
    ".global _start",
    "_start:",
    "la t0, 1f",
    "csrw mtvec, t0",
    "la sp, _stack_top",
    "tail {main}",
    ".balign 4",
    "1: tail {trap}",
    main = sym crate::main,
    trap = sym trap,
);

extern "C" fn trap() -> ! {
    panic!("the processor trapped")
}

/// The low half of the number of instructions retired.
#[inline(always)]
pub fn retired() -> u32 {
    let count;
    // SAFETY: reading this register has no effect. Without `nomem`, no access moves across it.
    unsafe { asm!("csrr {}, minstret", out(reg) count, options(nostack)) };
    count
}

/// Runs `call`, and counts its instructions from loading its arguments to storing its result.
///
/// The call is indirect, so that no callee is inlined and has its registers saved for free.
#[inline(never)]
pub fn count<R>(mut call: impl FnMut() -> R) -> (R, u32) {
    let start = retired();
    let result = black_box::<&mut dyn FnMut() -> R>(&mut call)();
    black_box(&result);
    let spent = retired().wrapping_sub(start);
    (result, spent)
}
