//! Part of a span as a tensor whose rows have gaps, among all else that a program does.

use hetmem::{Error, Handle, ViewMut};

use super::acts::{Source, Stage};
use super::judge::Judge;
use super::model::{Byte, Spot, known};
use super::ops::{Drive, Rows};

/// As many rows as fit in a spot.
#[derive(Clone, Copy)]
pub struct Grid {
    spot: Spot,
    rows: usize,
    width: usize,
    pitch: usize,
}

impl Grid {
    pub fn within(spot: Spot, width: usize, gap: usize) -> Self {
        let (width, pitch) = (width.max(1), width.max(1) + gap);
        Self { spot, rows: (spot.len + gap) / pitch, width, pitch }
    }

    fn each_row(self) -> impl Iterator<Item = Spot> {
        let starts = (0..self.rows).map(move |row| row * self.pitch);
        starts.map(move |start| self.spot.part(&(start..start + self.width)))
    }

    fn observe(self, judge: &mut Judge, seen: &[u8]) {
        ensure!(seen.len() == self.rows * self.width, "{} rows have {} B", self.rows, seen.len());
        for (row, seen) in self.each_row().zip(seen.chunks(self.width)) {
            judge.observe("a row", row, seen);
        }
    }

    fn store(self, judge: &mut Judge, new: &[Byte], finished: bool) {
        judge.store(self.spot, &[], true);
        for (row, new) in self.each_row().zip(new.chunks(self.width)) {
            judge.store(row, new, finished);
        }
    }
}

impl<H: Handle> Stage<'_, H> {
    pub fn rows(
        &mut self,
        view: ViewMut<'_, u8, H>,
        grid: Grid,
        sources: &[Source<'_, H>],
        rows: Rows,
        drive: Drive,
    ) {
        let (shape, len) = ([grid.rows, grid.width], grid.rows * grid.width);
        let mut tensor = view.pitched(shape, 0, grid.pitch).unwrap();
        let mut noise = self.judge.fresh_bytes(len.max(1));
        match rows {
            Rows::Read if self.judge.of(grid.spot).device_only => {
                self.judge.refused(tensor.read(), |error| *error == Error::DeviceOnly);
            }
            Rows::Read => {
                if let Some(guard) = self.judge.drive(tensor.map(), drive) {
                    grid.observe(self.judge, &Vec::from_iter(guard.runs().flatten().copied()));
                }
            }
            // A view is made without a word to the device, lost or not.
            Rows::Get if tensor.is_contiguous() => {}
            Rows::Get => {
                let copy = self.judge.drive(tensor.get(..), drive);
                if let Some(seen) = copy.and_then(|copy| self.judge.accept(copy.to_vec())) {
                    grid.observe(self.judge, &seen);
                }
            }
            Rows::CopyOut => {
                if self.judge.drive(tensor.copy_to_slice(&mut noise[..len]), drive).is_some() {
                    grid.observe(self.judge, &noise[..len]);
                }
            }
            Rows::CopyIn => {
                let done = self.judge.drive(tensor.copy_from_slice(&noise[..len]), drive);
                grid.store(self.judge, &known(&noise), done.is_some());
            }
            Rows::Fill { on_queue } => {
                let done = match on_queue {
                    Some(queue) => self.judge.accept(tensor.fill_on(noise[0], self.queue(queue))),
                    None => self.judge.drive(tensor.fill(noise[0]), drive),
                };
                grid.store(self.judge, &vec![Byte::Is(noise[0]); len], done.is_some());
            }
            Rows::Set { source, on_queue } => {
                let Some(source) = sources.get(usize::from(source) % sources.len().max(1)) else {
                    return;
                };
                self.judge.involve(source.spot);
                let from = Grid::within(source.spot, grid.width, 3);
                let rows = from.rows.min(grid.rows);
                let (from, to) = (Grid { rows, ..from }, Grid { rows, ..grid });
                let new =
                    Vec::from_iter(from.each_row().flat_map(|row| self.judge.bytes(row).to_vec()));
                let source = source.view.pitched([rows, from.width], 0, from.pitch).unwrap();
                let set = match on_queue {
                    Some(queue) => tensor.set_on(..rows, &source, self.queue(queue)),
                    None => self.judge.driver().run(tensor.set(..rows, &source), drive),
                };
                if self.judge.of(from.spot).memory != self.judge.memory {
                    return self.judge.refused(set, |error| *error == Error::OtherMemory);
                }
                let done = self.judge.accept_driven(set, drive);
                to.store(self.judge, &new, done.is_some());
            }
        }
    }
}
