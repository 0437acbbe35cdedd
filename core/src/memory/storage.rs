//! Where a memory keeps its tables.

use crate::list::List;
use crate::pool::Slot;

/// Where a memory keeps its tables: [`Fixed`], or `Growable` with the `alloc` feature.
pub trait Storage: Tables {}

/// The tables behind [`Storage`], which seal it.
pub trait Tables: 'static {
    type Buffers<T: Send>: List<T>;
    type Regions<T: Send>: List<T>;
    type Ranges<T: Send>: List<T>;
    type Queues<T: Send>: List<T>;
    type Slots: Slots;
    const RANGES: usize;
}

/// The metadata of one pool.
pub trait Slots: Send {
    const EMPTY: Self;

    fn get(&mut self) -> &mut [Slot];
    /// Adds slots, if that is possible.
    fn grow(&mut self) -> bool;
}

/// Tables of a fixed size inside the [`Manager`](crate::Manager), for programs with no heap.
///
/// - `BUFFERS` counts live and pending buffers. A host half and a staging chunk each count as one.
///   Each pool has two slots a buffer, for blocks and the gaps between them.
/// - `REGIONS` counts the regions held from the backend.
/// - `RANGES`, at least 2, is how many ranges of one buffer are told apart. With fewer ranges
///   more bytes move, but none is lost. It also bounds a buffer's parts and its device guards.
/// - `QUEUES` counts the user's queues.
#[derive(Debug)]
pub struct Fixed<
    const BUFFERS: usize,
    const REGIONS: usize = 1,
    const RANGES: usize = 4,
    const QUEUES: usize = 2,
>(());

impl<const B: usize, const R: usize, const N: usize, const Q: usize> Storage for Fixed<B, R, N, Q> {}

impl<const B: usize, const R: usize, const N: usize, const Q: usize> Tables for Fixed<B, R, N, Q> {
    type Buffers<T: Send> = heapless::Vec<T, B>;
    type Regions<T: Send> = heapless::Vec<T, R>;
    type Ranges<T: Send> = heapless::Vec<T, N>;
    type Queues<T: Send> = heapless::Vec<T, Q>;
    type Slots = [[Slot; 2]; B];
    const RANGES: usize = N;
}

impl<const N: usize> Slots for [[Slot; 2]; N] {
    const EMPTY: Self = [[Slot::EMPTY; 2]; N];

    fn get(&mut self) -> &mut [Slot] {
        self.as_flattened_mut()
    }

    fn grow(&mut self) -> bool {
        false
    }
}

#[cfg(feature = "alloc")]
pub use growable::Growable;

#[cfg(feature = "alloc")]
mod growable {
    use alloc::vec::Vec;

    use super::{Slot, Slots, Storage, Tables};
    use crate::list::Growing;

    /// Tables that double on the heap when they are full, and never shrink, so that a warm memory
    /// allocates nothing. `RANGES` is as for [`Fixed`](super::Fixed).
    #[derive(Debug)]
    pub struct Growable<const RANGES: usize = 1024>(());

    impl<const N: usize> Storage for Growable<N> {}

    impl<const N: usize> Tables for Growable<N> {
        type Buffers<T: Send> = Growing<T, { 1 << 30 }>;
        type Regions<T: Send> = Growing<T, 60_000>;
        type Ranges<T: Send> = Growing<T, N>;
        type Queues<T: Send> = Growing<T, 60_000>;
        type Slots = Vec<Slot>;
        const RANGES: usize = N;
    }

    impl Slots for Vec<Slot> {
        const EMPTY: Self = Vec::new();

        #[inline]
        fn get(&mut self) -> &mut [Slot] {
            self
        }

        fn grow(&mut self) -> bool {
            let more = self.len().max(64);
            let grown = self.len() < 1 << 31 && self.try_reserve_exact(more).is_ok();
            if grown {
                self.resize(self.len() + more, Slot::EMPTY);
            }
            grown
        }
    }
}
