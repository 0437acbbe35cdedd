//! Zeroed bytes that cost nothing until they are touched.
#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr::NonNull;
use std::slice;

use hetmem_core::Align;
use memmap2::{MmapOptions, MmapRaw};

/// The step in which whole regions are walked, so that untouched pages stay unwritten.
pub(super) const PAGE: usize = 4096;

/// Where a run of pages starts: `skew` bytes past a multiple of `align`.
#[derive(Clone, Copy)]
pub(super) struct Start {
    pub align: Align,
    pub skew: u64,
}

impl Start {
    pub const ANYWHERE: Self = Self { align: Align::ONE, skew: 0 };
}

/// An anonymous mapping, or a program's own memory, that is only ever borrowed a range at a time.
///
/// Once [`host`](Self::host) has been handed out, the program may hold slices of it on any thread.
/// The simulator therefore borrows only ranges that an `unsafe` call has lent it: those of
/// unfinished work, of a clean or an invalidation, or of a region that is changing sides.
pub(super) struct Pages {
    start: NonNull<u8>,
    len: usize,
    _mapping: Option<MmapRaw>,
}

// SAFETY: the bytes belong to no thread, and are reached only under the simulator's lock.
unsafe impl Send for Pages {}

impl Pages {
    /// Returns `None` if the system has no room.
    pub fn new(len: usize, start: Start) -> Option<Self> {
        let slack = usize::try_from(start.align.bytes().checked_add(start.skew)?).ok()?;
        let mut options = MmapOptions::new();
        options.len(len.checked_add(slack)?);
        // Lets a region exceed the machine's RAM. Miri knows no such flag.
        if !cfg!(miri) {
            options.no_reserve_swap();
        }
        let map = MmapRaw::from(options.map_anon().ok()?);
        let base = map.as_ptr().addr() as u64;
        let skip = (start.align.ceil(base)? - base + start.skew) as usize;
        let start = NonNull::new(map.as_mut_ptr().wrapping_add(skip))?;
        Some(Self { start, len, _mapping: Some(map) })
    }

    /// # Safety
    ///
    /// The bytes are initialised, and stay valid for as long as any range of them is lent.
    pub unsafe fn imported(start: NonNull<u8>, len: usize) -> Self {
        Self { start, len, _mapping: None }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn host(&self) -> NonNull<u8> {
        self.start
    }

    pub fn get(&self, range: Range<usize>) -> &[u8] {
        // SAFETY: `first` checks the bounds, the bytes are initialised, and whoever lent this range
        // promised not to write it.
        unsafe { slice::from_raw_parts(self.first(&range), range.len()) }
    }

    pub fn get_mut(&mut self, range: Range<usize>) -> &mut [u8] {
        // SAFETY: as in `get`, and only ranges that the program promised not to touch are written.
        unsafe { slice::from_raw_parts_mut(self.first(&range), range.len()) }
    }

    pub fn set(&mut self, offset: usize, bytes: &[u8]) {
        self.get_mut(offset..offset + bytes.len()).copy_from_slice(bytes);
    }

    /// Makes `range` equal to that of `source`, writing only the pages that differ.
    pub fn follow(&mut self, source: &Self, range: Range<usize>) {
        for page in pieces(range, PAGE) {
            if self.get(page.clone()) != source.get(page.clone()) {
                self.set(page.start, source.get(page));
            }
        }
    }

    fn first(&self, range: &Range<usize>) -> *mut u8 {
        assert!(range.start <= range.end && range.end <= self.len);
        self.start.as_ptr().wrapping_add(range.start)
    }
}

/// Cuts `range` at every multiple of `step`, which is a power of two.
pub(super) fn pieces(range: Range<usize>, step: usize) -> impl Iterator<Item = Range<usize>> {
    let mut at = range.start;
    std::iter::from_fn(move || {
        let start = at;
        at = (start | (step - 1)).saturating_add(1).min(range.end);
        (start < range.end).then_some(start..at)
    })
}
