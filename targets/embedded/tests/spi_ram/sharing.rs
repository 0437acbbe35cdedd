//! One bus, used by several threads.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::sync::mpsc;
use std::thread;

use embedded_hal::spi::{ErrorKind, ErrorType, Operation, SpiDevice};
use hetmem_core::backend::FaultKind;
use hetmem_core::{Config, CriticalSectionLock, Fixed, Manager, Options, Result};
use hetmem_embedded::{Chip, SpiRam, Supply, Timeout, Wait};

use crate::model::{Board, MHZ, Part};
use crate::programs::Pair;
use crate::{arena, fault, psram, sram};

struct Yield;

impl Wait for Yield {
    fn until(&self, done: &dyn Fn() -> bool) {
        while !done() {
            thread::yield_now();
        }
    }
}

#[test]
fn threads_share_a_memory_in_a_static() {
    static mut STAGING: [MaybeUninit<u8>; 16384] = [MaybeUninit::uninit(); 16384];
    static MEMORY: Manager<SpiRam<Board, Yield>, CriticalSectionLock, Fixed<32, 2>> = {
        let staging = &raw mut STAGING;
        let chip = Chip::aps6404(Supply::Volts1_8, 48 * MHZ, 8000);
        // SAFETY: nothing else names `STAGING`.
        let backend = SpiRam::new(chip, unsafe { &mut *staging }, Yield);
        Manager::new(backend, Config::new().staging_chunk(256))
    };
    let board = Board::new(psram(Supply::Volts1_8, 48, 8000).0);
    assert!(MEMORY.backend().attach(board.clone(), &mut board.clone()).is_ok());

    let program = |seed| -> Result<()> {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut small = Pair::new(MEMORY.alloc(1500)?, true);
        let mut large = Pair::new(MEMORY.alloc_with(9000, Options::device_only())?, false);
        for _ in 0..1000 {
            small.step(&large, &mut rng)?;
            large.step(&small, &mut rng)?;
        }
        small.check_on_chip().and(large.check_on_chip())
    };
    thread::scope(|scope| (0..4).for_each(|seed| _ = scope.spawn(move || program(seed).unwrap())));
    MEMORY.validate().unwrap();
}

/// Stops in the middle of a transaction when it is given a rendezvous.
struct Stalling(Board, mpsc::Receiver<mpsc::SyncSender<()>>);

impl ErrorType for Stalling {
    type Error = ErrorKind;
}

impl SpiDevice for Stalling {
    fn transaction(&mut self, operations: &mut [Operation<'_, u8>]) -> Result<(), ErrorKind> {
        if let Ok(rendezvous) = self.1.try_recv() {
            // Once to say that it has stopped, and once to go on.
            (0..2).for_each(|_| _ = rendezvous.send(()));
        }
        self.0.transaction(operations)
    }
}

#[test]
fn a_transfer_holds_no_critical_section_and_giving_up_on_the_bus_loses_nothing() -> Result<()> {
    let ((part, chip), (stall, stalls)) = (sram(0), mpsc::channel());
    let backend = SpiRam::new(chip, arena(2048), Timeout::new(|| Board::new(Part::Missing), 50));
    let memory = Manager::<_, CriticalSectionLock, Fixed<8, 2>>::new(backend, Config::new());
    let mut board = Board::new(part);
    assert!(memory.backend().attach(Stalling(board.clone(), stalls), &mut board).is_ok());
    let (mut first, mut second) = (memory.alloc::<u8>(256)?, memory.alloc::<u8>(256)?);
    second.copy_from_slice(0, &[2; 256]).wait()?;

    thread::scope(|scope| {
        let (rendezvous, stalled) = mpsc::sync_channel(0);
        stall.send(rendezvous).unwrap();
        scope.spawn(|| first.copy_from_slice(0, &[1; 256]).wait().unwrap());
        stalled.recv().unwrap();
        memory.alloc::<u8>(16).unwrap().write(..).unwrap().fill(1);
        assert_eq!(fault(second.copy_from_slice(0, &[3; 256]).wait()).kind, FaultKind::Timeout);
    });
    assert_eq!((&*first.read(..)?, &*second.read(..)?), (&[1; 256][..], &[2; 256][..]));
    Ok(())
}
