//! What holds after the bus fails partway through an operation.

use embedded_hal::spi::ErrorKind;
use hetmem_core::backend::FaultKind;
use hetmem_core::{Buffer, Result};

use crate::model::{Board, Glitch};
use crate::{Memory, attach, detached, fault, noise, sram, started};

const LEN: usize = 1024;

/// Runs `body` on a buffer of noise that is only in the chip, whose bus fails in the transaction
/// after `after` more. Each carries 100 bytes.
fn with_glitch(
    after: usize,
    error: ErrorKind,
    body: impl FnOnce(&mut Buffer<u8, &Memory>, &[u8], &Board) -> Result<()>,
) -> Result<()> {
    let (part, chip) = sram(0);
    let (memory, board) = started((part, chip.longest_burst(100)), 4096);
    let (mut buffer, bytes) = (memory.alloc::<u8>(LEN)?, noise(4, LEN));
    buffer.copy_from_slice(0, &bytes).wait()?;
    board.state().glitch = Some(Glitch { after, bytes: 10, error });
    body(&mut buffer, &bytes, &board)
}

#[test]
fn a_failed_read_names_the_error_and_can_be_tried_again() -> Result<()> {
    let errors = [
        (ErrorKind::Overrun, "overrun"),
        (ErrorKind::ModeFault, "mode fault"),
        (ErrorKind::FrameFormat, "frame format error"),
        (ErrorKind::Other, "bus error"),
    ];
    for (after, (error, words)) in (0..11).zip(errors.into_iter().cycle()) {
        with_glitch(after, error, |buffer, bytes, _| {
            let message = fault(buffer.read(..)).to_string();
            assert_eq!(message, format!("an SPI transfer failed: {words}"));
            assert!(*buffer.read(..)? == *bytes);
            buffer.memory().validate()
        })?;
        with_glitch(after, error, |buffer, bytes, _| {
            let mut got = [0; LEN];
            assert_eq!(fault(buffer.copy_to_slice(0, &mut got).wait()).kind, FaultKind::Failed);
            assert!(got.iter().zip(bytes).all(|(got, byte)| got == byte || *got == 0));
            buffer.copy_to_slice(0, &mut got).wait()?;
            assert!(got == *bytes);
            buffer.memory().validate()
        })?;
    }
    Ok(())
}

#[test]
fn a_failed_write_loses_the_memory_so_that_half_written_bytes_are_never_read() -> Result<()> {
    type Write = fn(&mut Buffer<u8, &Memory>) -> Result<()>;
    let writes: [Write; 4] = [
        |buffer| buffer.copy_from_slice(0, &[1; LEN]).wait(),
        |buffer| buffer.fill(.., 1).wait(),
        |buffer| buffer.copy_within(512.., 0).wait(),
        |buffer| {
            buffer.overwrite(..)?.fill(1);
            buffer.synchronize().wait()
        },
    ];
    // In the copy within the chip, the second transaction is a write and the third a read.
    for (write, after) in writes.into_iter().flat_map(|write| [(write, 1), (write, 2)]) {
        with_glitch(after, ErrorKind::Overrun, |buffer, bytes, board| {
            let lost = fault(write(buffer));
            assert_eq!((lost.kind, lost.cause), (FaultKind::Lost, "overrun"));
            assert!(board.state().cells[..LEN] != *bytes);
            assert_eq!(fault(buffer.get(0)), lost);
            assert_eq!(fault(buffer.memory().alloc::<u8>(1)), lost);
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn a_copy_that_fails_before_it_writes_changes_nothing() -> Result<()> {
    with_glitch(0, ErrorKind::Overrun, |buffer, bytes, _| {
        assert_eq!(fault(buffer.copy_within(512.., 0).wait()).kind, FaultKind::Failed);
        assert!(*buffer.read(..)? == *bytes);
        Ok(())
    })
}

#[test]
fn a_fault_of_chip_select_loses_the_memory_even_in_a_read() -> Result<()> {
    with_glitch(0, ErrorKind::ChipSelectFault, |buffer, _, _| {
        let lost = fault(buffer.get(0));
        assert_eq!((lost.kind, lost.cause), (FaultKind::Lost, "chip select fault"));
        assert_eq!(fault(buffer.get(0)), lost);
        Ok(())
    })
}

#[test]
fn a_failed_start_can_be_tried_again() -> Result<()> {
    for after in 0..7 {
        let (part, chip) = sram(0);
        let (memory, board) = (detached(chip, 256), Board::new(part));
        board.state().glitch = Some(Glitch { after, bytes: 1, error: ErrorKind::ModeFault });
        assert_eq!(
            fault(attach(&memory, &board)).to_string(),
            "starting the SPI RAM failed: mode fault"
        );
        attach(&memory, &board)?;
    }
    Ok(())
}
