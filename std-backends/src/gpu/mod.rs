//! What the GPU backends share.

pub(crate) mod sync;
pub(crate) mod tasks;

// Metal's events count by themselves, and its rectangles are in `metal_rules`.
#[cfg(any(feature = "cuda", feature = "opencl", test))]
pub(crate) mod rects;
#[cfg(any(feature = "cuda", feature = "opencl", test))]
pub(crate) mod timeline;
