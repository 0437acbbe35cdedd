//! Pooled, coherent buffers for memory that a CPU shares with a GPU, an NPU or a DMA engine.
//!
//! A [`Memory`] gives out [`Buffer`]s and [`Queue`]s. The host borrows a range of a buffer as a
//! slice, and the device borrows one as a [`DeviceGuard`]; each borrow first does whatever this
//! device needs for the bytes to be current: a copy, cache maintenance, or only a wait. The methods
//! of buffers and views are those of [`Span`].
//!
//! Firmware keeps a [`Manager`] in a `static` instead, and makes the same calls. The address
//! [`Pool`] underneath also stands alone.
//!
//! | Feature | Adds |
//! |---|---|
//! | none | the core: `no_std`, no heap |
//! | `embedded` | the bare-metal backends: `no_std`, no heap |
//! | `defmt` | `defmt::Format` for errors, states and statistics, and a sink for traces |
//! | `alloc` | tables that grow |
//! | `half` | `f16` and `bf16` as element types |
//! | `ndarray` | `ndarray` views of a tensor on the host |
//! | `std` | `open`, the `cpu` backend and the `sim` simulator |
//! | `cuda` | the `cuda` backend |
//! | `metal` | the `metal` backend on Apple's platforms, and nothing elsewhere |
//! | `opencl` | the `opencl` backend |
#![no_std]

#[cfg(feature = "std")]
pub use hetmem_backends::*;
pub use hetmem_core::*;
#[cfg(feature = "embedded")]
pub use hetmem_embedded as embedded;

/// Compiles and runs the code in the manual.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;
    #[doc = include_str!("../docs/reference/buffers.md")]
    struct Buffers;
    #[doc = include_str!("../docs/reference/async.md")]
    struct Async;
    #[doc = include_str!("../docs/reference/tensors.md")]
    struct Tensors;
    #[doc = include_str!("../docs/firmware.md")]
    struct Firmware;
    #[doc = include_str!("../docs/reference/cuda.md")]
    struct Cuda;
    #[doc = include_str!("../docs/reference/planning.md")]
    struct Planning;
    #[doc = include_str!("../docs/reference/prefetch.md")]
    struct Prefetch;
    #[doc = include_str!("../docs/reference/pressure.md")]
    struct Pressure;
    #[doc = include_str!("../docs/reference/spi-ram.md")]
    struct SpiRam;
    #[doc = include_str!("../docs/reference/tracing.md")]
    struct Tracing;
}
