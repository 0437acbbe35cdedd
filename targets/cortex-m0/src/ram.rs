//! How much RAM the program has used. cortex-m-rt paints the stack at reset.
#![allow(unsafe_code)]

use core::{fmt, ptr};

use cortex_m_rt::STACK_PAINT_VALUE;

/// A frame may skip words, so a stack that came this close to the statics may have reached them.
const MARGIN: usize = 1024;

// From the linker script. The stack grows down from its start, to the end of the statics.
unsafe extern "C" {
    static _ram_start: u32;
    static _stack_end: u32;
    static _stack_start: u32;
}

/// Bytes of RAM.
pub struct Ram {
    statics: usize,
    stack: usize,
    untouched: usize,
}

pub fn measure() -> Ram {
    let [bottom, floor, top] =
        [&raw const _ram_start, &raw const _stack_end, &raw const _stack_start]
            .map(<*const u32>::expose_provenance);
    let is_painted = |address| {
        // SAFETY: the word is in the stack's RAM, all of which was written at reset.
        unsafe { ptr::with_exposed_provenance::<u32>(address).read_volatile() == STACK_PAINT_VALUE }
    };
    let deepest = (floor..top).step_by(4).find(|&address| !is_painted(address)).unwrap_or(top);
    Ram { statics: floor - bottom, stack: top - deepest, untouched: deepest - floor }
}

impl Ram {
    pub fn fits(&self) -> bool {
        self.untouched >= MARGIN
    }
}

impl fmt::Display for Ram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { statics, stack, untouched } = self;
        let total = statics + stack + untouched;
        write!(f, "RAM: {statics} B static + {stack} B stack at most, of {total} B")
    }
}
