//! Tensors beside `ndarray`, what they ask of the device, and the page that lists every operation.

mod calls;
mod features;
mod operations;
