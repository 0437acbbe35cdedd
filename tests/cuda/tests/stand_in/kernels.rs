//! The PTX interpreter.

use cuda_tests::{Profile, driver, on};

use super::raw::*;

#[test]
fn instructions_follow_the_isa() {
    on(ONE, || {
        start(0);
        let out = get("cuMemAlloc_v2", &[4]);
        for (body, expected) in [
            ("add.u32 %r0, 0xFFFFFFFF, 2;", 1),
            ("mul.hi.s32 %r0, -2, 3;", -1),
            ("mul.hi.u32 %r0, -2, 3;", 2),
            ("mad.wide.s32 %d0, -2, 3, 1; shr.u64 %d0, %d0, 32; cvt.u32.u64 %r0, %d0;", -1),
            ("div.s32 %r0, -7, 2;", -3),
            ("rem.u32 %r0, 017, 4;", 3),
            ("shr.s32 %r0, -8, 99;", -1),
            ("shl.b32 %r0, 1, 32;", 0),
            ("min.u32 %r0, -1, 5;", 5),
            ("setp.lt.s32 %p, -1, 0; selp.b32 %r0, 1, 2, %p;", 1),
            ("setp.ne.f32 %p, 0f7FC00000, 1.0; selp.b32 %r0, 1, 2, %p;", 2),
            ("setp.neu.f32 %p, 0f7FC00000, 1.0; selp.b32 %r0, 1, 2, %p;", 1),
            (
                "cvt.rn.f32.s32 %f0, -3; fma.rn.f32 %f0, %f0, 1.5, 2.0; cvt.rni.s32.f32 %r0, %f0;",
                -2,
            ),
            ("cvt.rzi.u8.f32 %r0, 300.0;", 255),
            ("st.global.u8 [%out+1], 0x180; ld.global.s8 %r0, [%out+1];", -128),
            (
                "mov.u32 %r0, 0; again: add.u32 %r0, %r0, 3; setp.ge.u32 %p, %r0, 10; @!%p bra again;",
                12,
            ),
        ] {
            let function = kernel(&format!("{body} st.global.b32 [%out], %r0;"));
            assert_eq!(launch(function, [1, 1], LEGACY, out), 0);
            assert_eq!(download(out, 4), i32::to_le_bytes(expected), "{body}");
        }
    });
}

#[test]
fn every_thread_of_a_large_grid_runs() {
    on(ONE, || {
        start(0);
        let function = kernel(
            "mov.u32 %r0, %ctaid.x; mov.u32 %r1, %ntid.x; mov.u32 %r2, %tid.x;
            mad.lo.u32 %r0, %r0, %r1, %r2; mad.wide.u32 %d0, %r0, 4, %out; st.u32 [%d0], %r0;",
        );
        let out = get("cuMemAlloc_v2", &[8 << 20]);
        assert_eq!(launch(function, [1, 1025], LEGACY, out), INVALID_VALUE);
        assert_eq!(launch(function, [0, 1], LEGACY, out), INVALID_VALUE);
        assert_eq!(launch(function, [8192, 256], LEGACY, out), 0);
        assert!(download(out, 8 << 20).into_iter().eq((0..2u32 << 20).flat_map(u32::to_le_bytes)));
    });
}

#[test]
fn invalid_ptx_is_named() {
    on(ONE, || {
        start(0);
        for instruction in [
            "bar.sync 0",
            "ld.shared.u32 %r0, [%out]",
            "add.u32 %r0, %d0, 1",
            "add.u32 %r0, %f0, 1",
            "add.u32 %r9, %r0, 1",
            "add.u32 %r0, %tid.x, 1",
            "mul.u32 %r0, %r0, 2",
            "and.u32 %r0, %r0, 2",
            "bra nowhere",
        ] {
            assert_eq!(try_kernel(&format!("{instruction};")), Err(218), "{instruction}");
            assert!(driver().diagnosis().contains(instruction));
        }
    });
}

#[test]
fn a_bad_access_is_sticky() {
    for (offset, code) in [(8, ILLEGAL_ADDRESS), (12, ILLEGAL_ADDRESS), (2, 716)] {
        on(ONE, || {
            start(0);
            let address = get("cuMemAlloc_v2", &[10]) + offset;
            assert_eq!(launch(kernel("st.global.u32 [%out], 0;"), [1, 1], LEGACY, address), 0);
            fails(code, "cuCtxSynchronize", &[]);
            assert_eq!(try_get("cuStreamCreate", &[0]), Err(code));
        });
    }
}

#[test]
fn only_a_coherent_device_reaches_pageable_memory() {
    on(&[Profile::Discrete13, Profile::Orin, Profile::Thor], || {
        start(0);
        let mut byte = 0u8;
        poke_on(LEGACY, at(&mut byte));
        let expected =
            if Profile::current() == Profile::Thor { (0, 7) } else { (ILLEGAL_ADDRESS, 0) };
        assert_eq!((cu("cuCtxSynchronize", &[]), byte), expected);
    });
}

#[test]
fn another_gpu_needs_peer_access_for_kernels_but_not_for_copies() {
    for enabled in [false, true] {
        on(&[Profile::TwoGpus], || {
            let (first, theirs) = (start(0), get("cuMemAlloc_v2", &[1]));
            let (second, ours) = (start(1), get("cuMemAlloc_v2", &[1]));
            ok("cuMemsetD8_v2", &[ours, 3, 1]);
            ok("cuMemcpyPeerAsync", &[theirs, first, ours, second, 1, LEGACY]);
            assert_eq!(download(theirs, 1), [3]);
            if enabled {
                ok("cuCtxEnablePeerAccess", &[first, 0]);
                fails(704, "cuCtxEnablePeerAccess", &[first, 0]);
            }
            poke_on(LEGACY, theirs);
            fails(if enabled { 0 } else { ILLEGAL_ADDRESS }, "cuCtxSynchronize", &[]);
        });
    }
}
