//! Memory that shares its cache lines with something else.
#![allow(unsafe_code)]

use std::ptr::NonNull;

use hetmem::sim::Profile;
use hetmem::{Buffer, Error, Flags, Foreign, Result};

use crate::Rig;

#[repr(C, align(32))]
struct Line([u8; 32]);

#[test]
fn a_neighbour_in_the_same_line_survives_the_devices_write() -> Result<()> {
    for seed in 0..20 {
        let Rig { sim, memory } = &Rig::new(Profile::Noncoherent, seed);
        let queue = memory.queue()?;
        let mut line = Line([0; 32]);
        let byte = |start: *mut u8, at| NonNull::new(start.wrapping_add(at)).unwrap();
        let start = line.0.as_mut_ptr();
        let foreign = Foreign::host(byte(start, 0x04), 20);

        // SAFETY: the line outlives both imports, and nothing else touches these 20 bytes.
        let import = |ready| unsafe { Buffer::<u8>::import(memory, foreign, (), ready) };
        // Bytes that the device has already written could be read only by invalidating the line.
        assert!(matches!(import(Some(queue.fence()?)).unwrap_err().error, Error::Invalid(_)));
        let mut buffer = import(None)?;
        assert!(buffer.info()?.flags.contains(Flags::BOUNCED));
        sim.launch(&[&buffer.device_mut(.., &queue)?], |args| args.output::<u8>(0).fill(0x22))?;
        // SAFETY: this byte of the line is not imported.
        unsafe { byte(start, 0x18).write(0xaa) };
        buffer.hand_back::<()>()?;

        assert_eq!(line.0[..], [&[0; 4][..], &[0x22; 20], &[0xaa], &[0; 7]].concat());
    }
    Ok(())
}
