//! Compiling a kernel from source.

use std::error::Error;
use std::fmt;

use objc2::rc::autoreleasepool;
use objc2::runtime::ProtocolObject;
use objc2_foundation::NSString;
use objc2_metal::{MTLComputePipelineState, MTLDevice, MTLLibrary};

use super::{Metal, Object};

/// Why a kernel did not compile. It displays as the compiler's message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CompileError(String);

impl fmt::Display for CompileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Error for CompileError {}

impl Metal {
    /// The pipeline of the kernel `name` in Metal Shading Language `source`.
    ///
    /// **Cost:** may block for as long as Metal's compiler takes over all of `source`.
    ///
    /// # Errors
    /// If the source does not compile, or has no such kernel.
    pub fn compile(
        &self,
        source: &str,
        name: &str,
    ) -> Result<Object<dyn MTLComputePipelineState>, CompileError> {
        autoreleasepool(|_| compile(&self.device, source, name)).map_err(CompileError)
    }
}

pub(super) fn compile(
    device: &ProtocolObject<dyn MTLDevice>,
    source: &str,
    name: &str,
) -> Result<Object<dyn MTLComputePipelineState>, String> {
    let library = device.newLibraryWithSource_options_error(&NSString::from_str(source), None);
    let library = library.map_err(|error| error.to_string())?;
    let function = library.newFunctionWithName(&NSString::from_str(name));
    let function = function.ok_or_else(|| format!("the source has no kernel named {name:?}"))?;
    device.newComputePipelineStateWithFunction_error(&function).map_err(|error| error.to_string())
}
