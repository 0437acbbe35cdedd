//! The kernel in Metal Shading Language.

use std::any::Any;
use std::ptr::{self, NonNull};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use hetmem::backend::{Fault, FaultKind, Place, QueueId};
use hetmem::metal::objc2_metal::{
    MTLCommandBuffer, MTLCommandEncoder, MTLComputeCommandEncoder, MTLComputePipelineState,
    MTLDevice, MTLSharedEvent, MTLSize,
};
use hetmem::metal::{Metal, Object};
use hetmem::{Error, Memory, Result};

use super::Launcher;

const SOURCE: &str = "
#include <metal_stdlib>
using namespace metal;

struct Args { uint to, from, len; };

kernel void step_bytes(device uchar *to [[buffer(0)]], device const uchar *from [[buffer(1)]],
                       constant Args &args [[buffer(2)]], uint i [[thread_position_in_grid]]) {
    if (i < args.len)
        to[args.to + i] = from[args.from + i] * 5 + 3;
}

// Metal takes it that two arguments never alias.
kernel void step_in_place(device uchar *to [[buffer(0)]], constant Args &args [[buffer(1)]],
                          uint i [[thread_position_in_grid]]) {
    if (i < args.len)
        to[args.to + i] = to[args.to + i] * 5 + 3;
}";

const GROUP: usize = 256;
/// Buffers are bound at multiples of this, and the kernel adds the rest of the offset.
const ALIGN: u64 = 256;
/// The most bytes in one dispatch, whose numbers have 32 bits.
const PIECE: u64 = 1 << 30;

struct Pipelines {
    between: Object<dyn MTLComputePipelineState>,
    in_place: Object<dyn MTLComputePipelineState>,
}

/// A queue, and the event that it waits for to reach 1.
type Stall = (QueueId, Object<dyn MTLSharedEvent>);

struct Compiler {
    built: OnceLock<Result<Pipelines>>,
    stalls: Mutex<Vec<Stall>>,
    memory: Memory,
}

pub fn launcher(memory: &Memory) -> Option<Box<dyn Launcher>> {
    memory.backend_as::<Metal>()?;
    Some(Box::new(Compiler {
        built: OnceLock::new(),
        stalls: Mutex::default(),
        memory: memory.clone(),
    }))
}

fn failed(what: &'static str, cause: &'static str) -> Error {
    Fault::new(FaultKind::Failed, what).because(cause, 0).into()
}

impl Compiler {
    fn backend(&self) -> Result<&Metal> {
        self.memory.backend_as().ok_or(Error::OtherMemory)
    }

    fn pipelines(&self) -> Result<&Pipelines> {
        let compile = |name| {
            let built = self.backend()?.compile(SOURCE, name);
            built.map_err(|error| failed("compiling the kernel", error.to_string().leak()))
        };
        let built = self.built.get_or_init(|| {
            Ok(Pipelines { between: compile("step_bytes")?, in_place: compile("step_in_place")? })
        });
        built.as_ref().map_err(|error| *error)
    }

    fn stalls(&self) -> MutexGuard<'_, Vec<Stall>> {
        self.stalls.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn hold_back(&self, queue: QueueId) -> Result<()> {
        // Metal may time the wait out, so the compiler must not run during it. A launch reports
        // its errors.
        _ = self.pipelines();
        let metal = self.backend()?;
        let event = metal.native_device().newSharedEvent();
        let event = event.ok_or(failed("newSharedEvent", "it returned nil"))?;
        metal.submit(queue, |commands| -> Result<()> {
            commands.encodeWaitForEvent_value((*event).as_ref(), 1);
            Ok(())
        })?;
        self.stalls().push((queue, event));
        Ok(())
    }
}

impl Launcher for Compiler {
    unsafe fn launch(&self, queue: QueueId, to: Place, from: Place, len: u64) -> Result<()> {
        let (metal, pipelines) = (self.backend()?, self.pipelines()?);
        let (kernel, places): (_, &[Place]) = match to == from {
            true => (&pipelines.in_place, &[to]),
            false => (&pipelines.between, &[to, from]),
        };
        let group = GROUP.min(kernel.maxTotalThreadsPerThreadgroup());
        let line = |width| MTLSize { width, height: 1, depth: 1 };
        metal.submit(queue, |commands| {
            let pass = commands.computeCommandEncoder();
            let pass = pass.ok_or(failed("computeCommandEncoder", "it returned nil"))?;
            pass.setComputePipelineState(kernel);
            for start in (0..len).step_by(PIECE as usize) {
                let len = PIECE.min(len - start);
                for (index, &place) in places.iter().enumerate() {
                    // SAFETY: the caller promises that the place is live, and its handle is a buffer.
                    let buffer = unsafe { &*ptr::with_exposed_provenance(place.handle as usize) };
                    let offset = (place.offset / ALIGN * ALIGN + start) as usize;
                    // SAFETY: the kernel keeps to the bytes that the caller lends.
                    unsafe { pass.setBuffer_offset_atIndex(Some(buffer), offset, index) };
                }
                let args = [to.offset % ALIGN, from.offset % ALIGN, len].map(|arg| arg as u32);
                let bytes = NonNull::from(&args).cast();
                // SAFETY: the next parameter is three 32-bit numbers, which Metal copies.
                unsafe { pass.setBytes_length_atIndex(bytes, size_of_val(&args), places.len()) };
                let groups = (len as usize).div_ceil(group);
                pass.dispatchThreadgroups_threadsPerThreadgroup(line(groups), line(group));
            }
            pass.endEncoding();
            Ok(())
        })
    }

    fn native_queue(&self) -> Result<Option<Box<dyn Any>>> {
        let queue = self.backend()?.native_device().newCommandQueue();
        Ok(Some(Box::new(queue.ok_or(failed("newCommandQueue", "it returned nil"))?)))
    }

    fn stall(&self, queue: QueueId, stalled: bool) -> bool {
        if stalled {
            return self.hold_back(queue).is_ok();
        }
        for (_, event) in self.stalls().extract_if(.., |(held, _)| *held == queue) {
            event.setSignaledValue(1);
        }
        true
    }
}
