//! What the three programs share. What the other two have in `.text` and `.rodata` beyond
//! `flash-base` is the pool's flash, and the whole buffer stack's.
//!
//! ```text
//! cargo build --release --target thumbv7em-none-eabihf -p flash
//! size -A target/thumbv7em-none-eabihf/release/flash-{base,pool,buffers}
//! ```
#![no_std]

use core::hint::black_box;

use cortex_m as _; // The critical section.
use hetmem::pool::PoolError;
use hetmem::{Pool, Slot};

/// Links the forms of `memcpy` and `memset` that any real firmware has already.
pub fn copy_and_fill() -> bool {
    fn of<T: Copy + Default>() {
        let (from, mut to) = ([T::default(); 4], [T::default(); 4]);
        for (from, to) in black_box(from.get(..2).zip(to.get_mut(..2))).into_iter() {
            if from.len() == to.len() {
                to.copy_from_slice(from);
            }
            black_box(to).fill(T::default());
        }
    }
    of::<u8>();
    of::<u32>();
    of::<u64>();
    let mut bytes = [0; 4];
    black_box(&mut bytes[..]).fill(black_box(1_u8));
    matches!(bytes, [1, .., 1])
}

/// Makes each of the pool's main calls, with arguments and errors that the compiler cannot see.
pub fn use_pool() -> Result<(), PoolError> {
    let mut slots = [Slot::EMPTY; 16];
    let mut pool = Pool::new(black_box(&mut slots[..]), black_box(32))?;
    let pool = black_box(&mut pool);
    black_box(pool.add_region(black_box(0x2400_0020..0x2408_0000))?);
    let block = pool.alloc(black_box(100))?;
    black_box(pool.alloc_aligned(black_box(100), black_box(256))?.range());
    pool.free(black_box(block))
}

/// Ends the emulation, with status 0 if `passed`.
pub fn finish(passed: bool) -> ! {
    semihosting::process::exit(i32::from(!passed))
}
