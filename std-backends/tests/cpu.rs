//! The CPU backend, through the backend trait.
#![allow(unsafe_code)]

use std::{ptr, slice};

use hetmem_backends::cpu::Cpu;
use hetmem_core::backend::{Backend, FaultKind};
use hetmem_core::{Flags, Intent};

#[test]
fn one_unpinned_heap_serves_everything() {
    let cpu = Cpu::new();
    let [heap] = cpu.heaps() else {
        panic!("there is one heap");
    };
    for intent in [Intent::Plain, Intent::Pinned, Intent::Unified, Intent::DeviceOnly] {
        assert!(heap.serves(intent));
    }
    assert!(heap.align.bytes() >= 64);
    assert!(heap.flags.contains(Flags::COHERENT) && !heap.flags.contains(Flags::PINNED));
    assert!(!cpu.device().has_copy_engine());
    assert!((1 << 24..1 << 50).contains(&cpu.device().capacity));
}

#[test]
fn regions_are_zeroed_aligned_and_reachable_by_address() {
    let cpu = Cpu::new();
    // Sizes repeat, so that the allocator hands back bytes that were written.
    for size in [1, 100, 100, 4096, 4096, 1 << 20, 1 << 20] {
        // SAFETY: the heap is not fixed.
        let region = unsafe { cpu.allocate(0, size) }.unwrap();
        let address = region.address.unwrap();
        assert_eq!(address, region.host.unwrap().addr().get() as u64);
        assert!(cpu.heaps()[0].align.divides(address));
        let start = ptr::with_exposed_provenance_mut::<u8>(address as usize);
        // SAFETY: the region is live, and this test's alone.
        let bytes = unsafe { slice::from_raw_parts_mut(start, size as usize) };
        assert!(bytes.iter().all(|&byte| byte == 0));
        bytes.fill(0xAA);
        // SAFETY: the slice is not used again.
        unsafe { cpu.release(region, size) };
    }
}

#[test]
fn an_impossible_size_is_a_fault() {
    let cpu = Cpu::new();
    for size in [cpu.heaps()[0].largest_region, u64::MAX] {
        // SAFETY: the heap is not fixed.
        let fault = unsafe { cpu.allocate(0, size) }.unwrap_err();
        assert_eq!(fault.kind, FaultKind::OutOfMemory);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_large_region_is_not_touched() {
    let resident_kib = || hetmem_models::process_status("VmRSS").unwrap();
    let (cpu, size) = (Cpu::new(), 256 << 20);
    let before = resident_kib();
    // SAFETY: the heap is not fixed.
    let region = unsafe { cpu.allocate(0, size) }.unwrap();
    assert!(resident_kib() < before + (32 << 10));
    // SAFETY: nothing uses the region.
    unsafe { cpu.release(region, size) };
}
