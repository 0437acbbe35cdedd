//! Links with `link.x`, at the address where the board starts its firmware.

fn main() {
    let origin = match std::env::var("CARGO_CFG_TARGET_ARCH").as_deref() {
        // The device tree comes first in RAM.
        Ok("aarch64") => "0x40200000",
        _ => "0x80000000",
    };
    println!("cargo::rustc-link-search={}", env!("CARGO_MANIFEST_DIR"));
    println!("cargo::rustc-link-arg=--defsym=__origin={origin}");
    println!("cargo::rustc-link-arg=-Tlink.x");
    println!("cargo::rerun-if-changed=link.x");
}
