//! A DMA driver in the style of a HAL's, which knows nothing of hetmem. The board has no engine for
//! it, so [`step`] plays one from the timer's interrupt.
#![allow(unsafe_code)]

use core::cell::Cell;
use core::ptr;

use cortex_m::interrupt::{self, Mutex};
use embedded_dma::{ReadBuffer, WriteBuffer};

/// How many elements the engine moves in one step.
const BURST: usize = 8;

#[derive(Clone, Copy)]
struct Registers {
    source: Source,
    target: usize,
    len: usize,
    /// Elements moved since the start, over all laps.
    moved: usize,
}

#[derive(Clone, Copy)]
enum Source {
    /// Read once, from this address.
    Memory(usize),
    /// Read for ever, while the target goes round.
    Sampler,
}

/// Empty while the engine is idle.
static REGISTERS: Mutex<Cell<Option<Registers>>> = Mutex::new(Cell::new(None));

fn registers() -> Option<Registers> {
    interrupt::free(|cs| REGISTERS.borrow(cs).get())
}

fn set_registers(registers: Option<Registers>) {
    interrupt::free(|cs| REGISTERS.borrow(cs).set(registers));
}

/// The one channel, which moves 16-bit elements.
pub struct Dma(());

/// A copy that is under way, which owns its buffers.
#[must_use]
pub struct Transfer<'a, S, T> {
    // It comes first, so that dropping a transfer stops the engine before the buffers go.
    channel: Running<'a>,
    source: S,
    target: T,
}

struct Running<'a>(&'a mut Dma);

impl Dma {
    pub fn take() -> Option<&'static mut Self> {
        cortex_m::singleton!(: Dma = Dma(()))
    }

    /// Starts to copy as much of `source` as fits in `target`.
    pub fn copy<S, T>(&mut self, source: S, mut target: T) -> Transfer<'_, S, T>
    where
        S: ReadBuffer<Word = u16> + 'static,
        T: WriteBuffer<Word = u16> + 'static,
    {
        // SAFETY: the transfer owns both buffers, and leaves them alone until the engine is idle.
        unsafe {
            let ((from, available), (to, room)) = (source.read_buffer(), target.write_buffer());
            self.start_copy(from.expose_provenance(), to.expose_provenance(), available.min(room));
        }
        Transfer { channel: Running(self), source, target }
    }

    /// # Safety
    ///
    /// The `len` elements at each address are the engine's until it finishes or is stopped.
    pub unsafe fn start_copy(&mut self, source: usize, target: usize, len: usize) {
        set_registers(Some(Registers { source: Source::Memory(source), target, len, moved: 0 }));
    }

    /// Writes each [`sample`] in turn, round and round the `len` elements at `target`.
    ///
    /// # Safety
    ///
    /// Those elements are the engine's until it is stopped.
    pub unsafe fn start_sampling(&mut self, target: usize, len: usize) {
        set_registers(Some(Registers { source: Source::Sampler, target, len, moved: 0 }));
    }

    /// How many elements the running transfer has moved.
    pub fn position(&self) -> u64 {
        registers().map_or(0, |registers| registers.moved as u64)
    }

    pub fn is_busy(&self) -> bool {
        registers().is_some()
    }

    pub fn stop(&mut self) {
        set_registers(None);
    }
}

impl<S, T> Transfer<'_, S, T> {
    /// Waits for the end, and gives the buffers back.
    pub fn wait(self) -> (S, T) {
        while self.channel.0.is_busy() {
            cortex_m::asm::wfi();
        }
        (self.source, self.target)
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.stop();
    }
}

/// What the sampler measures at a position.
pub fn sample(position: usize) -> u16 {
    (position as u16).wrapping_mul(251)
}

/// Moves one burst, and says whether that completed a transfer.
pub fn step() -> bool {
    let Some(running @ Registers { source, target, len, moved }) = registers() else {
        return false;
    };
    let end = match source {
        Source::Memory(_) => len,
        Source::Sampler => usize::MAX,
    };
    let burst = moved..end.min(moved.saturating_add(BURST));
    let element = |start, index| ptr::with_exposed_provenance_mut::<u16>(start).wrapping_add(index);
    for position in burst.clone() {
        let value = match source {
            // SAFETY: whoever started the transfer gave the engine `len` elements here.
            Source::Memory(start) => unsafe { element(start, position).read_volatile() },
            Source::Sampler => sample(position),
        };
        // SAFETY: likewise.
        unsafe { element(target, position % len).write_volatile(value) };
    }
    let finished = burst.end == end;
    set_registers((!finished).then_some(Registers { moved: burst.end, ..running }));
    finished
}
