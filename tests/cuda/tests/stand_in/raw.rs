//! Calls by name, with the constants of NVIDIA's header.

use cuda_tests::{Profile, driver, library};

pub const ONE: &[Profile] = &[Profile::Discrete13];

pub const INVALID_VALUE: u32 = 1;
pub const OUT_OF_MEMORY: u32 = 2;
pub const INVALID_DEVICE: u32 = 101;
pub const INVALID_CONTEXT: u32 = 201;
pub const INVALID_HANDLE: u32 = 400;
pub const NOT_READY: u32 = 600;
pub const ILLEGAL_ADDRESS: u32 = 700;
pub const NOT_SUPPORTED: u32 = 801;

pub const LEGACY: u64 = 0;
pub const BLOCKING: u64 = 0;
pub const NON_BLOCKING: u64 = 1;
pub const DEVICE_MAP: u64 = 2;
pub const GLOBAL: u64 = 1;
pub const HOST: u64 = 2;
pub const SINGLE: u64 = 4;

type Entry = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> u32;

pub fn cu(name: &str, arguments: &[u64]) -> u32 {
    let [a, b, c, d, e, f, g, h, i, j, k] =
        std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
    // SAFETY: on 64-bit Linux each integer argument takes one word, and spare ones are ignored.
    let entry = unsafe { library().get::<Entry>(name) }.expect(name);
    // SAFETY: the tests pass pointers that are live, or that the stand-in is meant to reject.
    unsafe { entry(a, b, c, d, e, f, g, h, i, j, k) }
}

#[track_caller]
pub fn ok(name: &str, arguments: &[u64]) {
    fails(0, name, arguments);
}

#[track_caller]
pub fn fails(code: u32, name: &str, arguments: &[u64]) {
    assert_eq!(cu(name, arguments), code, "{name}{arguments:x?}: {}", driver().diagnosis());
}

pub fn at<T: ?Sized>(value: &mut T) -> u64 {
    std::ptr::from_mut(value).cast::<u8>() as u64
}

/// Makes a call whose first argument receives its result.
pub fn try_get(name: &str, arguments: &[u64]) -> Result<u64, u32> {
    let mut result = 0u64;
    let code = cu(name, &[&[at(&mut result)], arguments].concat());
    if code == 0 { Ok(result) } else { Err(code) }
}

#[track_caller]
pub fn get(name: &str, arguments: &[u64]) -> u64 {
    try_get(name, arguments).expect(name)
}

pub fn start(device: u64) -> u64 {
    ok("cuInit", &[0]);
    let context = get("cuDevicePrimaryCtxRetain", &[device]);
    ok("cuCtxSetCurrent", &[context]);
    context
}

pub fn new_stream() -> u64 {
    get("cuStreamCreate", &[NON_BLOCKING])
}

pub fn record(stream: u64) -> u64 {
    let event = get("cuEventCreate", &[2]);
    ok("cuEventRecord", &[event, stream]);
    event
}

pub fn peek(address: u64) -> u8 {
    // SAFETY: the address is readable, or the stand-in ends the process.
    unsafe { (address as *const u8).read_volatile() }
}

pub fn download(address: u64, size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    ok("cuMemcpyDtoH_v2", &[at(&mut bytes[..]), address, size as u64]);
    bytes
}

#[track_caller]
pub fn violated(words: &str) {
    let violations = driver().take_violations();
    assert!(matches!(&violations[..], [only] if only.contains(words)), "{violations:?}");
}

/// A kernel whose one argument is in `%out`.
pub fn try_kernel(body: &str) -> Result<u64, u32> {
    let source = format!(
        ".version 6.0\n.target sm_50\n.address_size 64\n.visible .entry k(.param .u64 out) {{
        .reg .pred %p; .reg .b32 %r<4>; .reg .b64 %out, %d<2>; .reg .f32 %f<2>;
        ld.param.u64 %out, [out]; {body} }}\0"
    );
    let module = try_get("cuModuleLoadData", &[source.as_ptr() as u64])?;
    try_get("cuModuleGetFunction", &[module, c"k".as_ptr() as u64])
}

pub fn kernel(body: &str) -> u64 {
    try_kernel(body).unwrap_or_else(|_| panic!("{}", driver().diagnosis()))
}

pub fn launch(function: u64, [blocks, threads]: [u64; 2], stream: u64, mut argument: u64) -> u32 {
    let mut list = [at(&mut argument)];
    cu("cuLaunchKernel", &[function, blocks, 1, 1, threads, 1, 1, 0, stream, at(&mut list)])
}

/// Launches a kernel that writes 7 to one byte.
pub fn poke_on(stream: u64, address: u64) {
    assert_eq!(launch(kernel("st.global.u8 [%out], 7;"), [1, 1], stream, address), 0);
}
