//! Closures as kernels, and their arguments.

use std::any::type_name;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use bytemuck::Pod;

/// What a kernel does with an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Access {
    /// It only reads.
    Read,
    /// It writes, and may read.
    Write,
}

pub(super) type Kernel = Box<dyn FnOnce(&mut KernelArgs<'_>) + Send>;

/// The device's bytes of a kernel's arguments, by their position in the launch.
///
/// The slices do not borrow from this value, so any number can be held at once. They are aligned
/// for any type up to 4096 B, wherever the argument lies in its region.
///
/// **Cost:** never blocks; every method takes constant time.
///
/// ```
/// # use hetmem_backends::sim::KernelArgs;
/// fn scale(args: &mut KernelArgs<'_>) {
///     let (input, output) = (args.input::<u8>(0), args.output::<f32>(1));
///     for (out, &byte) in output.iter_mut().zip(input) {
///         *out = f32::from(byte) / 255.0;
///     }
/// }
/// ```
pub struct KernelArgs<'a> {
    slots: Vec<Slot<'a>>,
}

enum Slot<'a> {
    Shared(&'a [u8]),
    Writable(&'a mut [u8]),
    Taken,
}

impl<'a> KernelArgs<'a> {
    /// Argument `index`, to read.
    ///
    /// # Panics
    ///
    /// If there is no such argument, it was taken as an output, or it is no whole number of `T`.
    /// Like any panic in a kernel, this is caught and reported as a misuse.
    #[track_caller]
    pub fn input<T: Pod>(&mut self, index: usize) -> &'a [T] {
        let bytes: &'a [u8] = match self.take(index) {
            Slot::Shared(bytes) => bytes,
            Slot::Writable(bytes) => bytes,
            Slot::Taken => panic!("argument {index} was already taken as an output"),
        };
        self.slots[index] = Slot::Shared(bytes);
        check_length::<T>(index, bytes.len());
        bytemuck::cast_slice(bytes)
    }

    /// Argument `index`, to read and write. It starts with what the device's memory holds.
    ///
    /// # Panics
    ///
    /// If there is no such argument, it is read-only, it was asked for
    /// before, or it is no whole number of `T`.
    #[track_caller]
    pub fn output<T: Pod>(&mut self, index: usize) -> &'a mut [T] {
        let Slot::Writable(bytes) = self.take(index) else {
            panic!("argument {index} is read-only, or was asked for before");
        };
        check_length::<T>(index, bytes.len());
        bytemuck::cast_slice_mut(bytes)
    }

    #[track_caller]
    fn take(&mut self, index: usize) -> Slot<'a> {
        let count = self.slots.len();
        assert!(index < count, "there is no argument {index} among {count}");
        std::mem::replace(&mut self.slots[index], Slot::Taken)
    }
}

impl fmt::Debug for KernelArgs<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KernelArgs").field("count", &self.slots.len()).finish()
    }
}

#[track_caller]
fn check_length<T>(index: usize, len: usize) {
    assert!(
        len.is_multiple_of(size_of::<T>()),
        "argument {index} has {len} B, which is no whole number of {}",
        type_name::<T>(),
    );
}

/// A kernel's own copy of an argument. It lets the kernel run outside the simulator's lock, and
/// keeps arguments that overlap from aliasing.
pub(super) struct Scratch {
    padded: Vec<u8>,
    len: usize,
    access: Access,
}

impl Scratch {
    const ALIGN: usize = 4096;

    pub fn new(len: usize, access: Access) -> Self {
        Self { padded: vec![0; len + Self::ALIGN], len, access }
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        let start = self.padded.as_ptr().addr().wrapping_neg() % Self::ALIGN;
        &mut self.padded[start..][..self.len]
    }
}

/// Runs `kernel`, and returns its message if it panics.
pub(super) fn call(kernel: Kernel, scratch: &mut [Scratch]) -> Result<(), String> {
    let slots = scratch.iter_mut().map(|argument| match argument.access {
        Access::Read => Slot::Shared(argument.bytes()),
        Access::Write => Slot::Writable(argument.bytes()),
    });
    let mut args = KernelArgs { slots: slots.collect() };
    catch_unwind(AssertUnwindSafe(|| kernel(&mut args))).map_err(|payload| {
        let literal = payload.downcast_ref::<&str>().map(|text| text.to_string());
        literal.or_else(|| payload.downcast_ref::<String>().cloned()).unwrap_or_default()
    })
}
