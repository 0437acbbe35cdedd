//! Guards on both sides, and the kernels that run under them.

use std::mem;

use hetmem::{Contents, Error, Handle, Side, View, ViewMut};

use super::acts::{Source, Stage};
use super::drive::Driver;
use super::kernels::Argument;
use super::model::{Spot, known};
use super::ops::{Guard, Part};

impl<H: Handle> Stage<'_, H> {
    /// Takes a guard, runs `meanwhile`, and only then uses the guard.
    pub fn guard(
        &mut self,
        view: &mut ViewMut<'_, u8, H>,
        spot: Spot,
        guard: Guard,
        meanwhile: &mut dyn FnMut(&mut Self),
    ) {
        match (guard.write, guard.side) {
            (None, _) => self.read(&view.view(), spot, guard, meanwhile),
            (Some(contents), Side::Host) => {
                self.write_on_host(view, spot, guard, contents, meanwhile)
            }
            (Some(_), Side::Device) => self.write_on_device(view, spot, guard, &[], meanwhile),
        }
    }

    /// Holds each guard for reading while it takes the rest.
    pub fn readers(&mut self, view: &View<'_, u8, H>, spot: Spot, guards: &[Guard]) {
        if let [first, rest @ ..] = guards {
            self.read(view, spot, *first, &mut |stage| {
                stage.judge.crowded = true;
                stage.readers(view, spot, rest);
            });
        }
    }

    fn read(
        &mut self,
        view: &View<'_, u8, H>,
        spot: Spot,
        guard: Guard,
        meanwhile: &mut dyn FnMut(&mut Self),
    ) {
        let guard = Guard { write: None, ..guard };
        let range = guard.part.within(spot.len);
        let spot = spot.part(&range);
        match guard.side {
            Side::Host => {
                let slice =
                    self.open(spot, guard, |driver| driver.run(view.map(range), guard.drive));
                if let Some(slice) = &slice {
                    self.judge.observe("a new slice", spot, slice);
                }
                meanwhile(self);
                if let Some(slice) = slice {
                    self.judge.observe("a slice that was held", spot, &slice);
                    self.close(slice, spot, guard);
                }
            }
            Side::Device => {
                let queue = self.queue(guard.queue);
                let input = self.open(spot, guard, |driver| {
                    driver.run(view.map_device(range, queue), guard.drive)
                });
                meanwhile(self);
                if let Some(input) = input {
                    self.judge.launch(&[Argument::of(&input, spot)], None);
                    self.close(input, spot, guard);
                }
            }
        }
    }

    fn write_on_host(
        &mut self,
        view: &mut ViewMut<'_, u8, H>,
        spot: Spot,
        guard: Guard,
        contents: Contents,
        meanwhile: &mut dyn FnMut(&mut Self),
    ) {
        let range = guard.part.within(spot.len);
        let spot = spot.part(&range);
        let Some(mut slice) =
            self.open(spot, guard, |driver| driver.run(view.map_mut(range, contents), guard.drive))
        else {
            return meanwhile(self);
        };
        self.judge.observe("a new slice to write", spot, &slice);
        let written = spot.len >> u8::from(guard.half);
        for (index, part) in [0..written / 2, written / 2..written].into_iter().enumerate() {
            let new = self.judge.fresh_bytes(part.len());
            self.judge.bytes(spot.part(&part)).copy_from_slice(&known(&new));
            slice[part].copy_from_slice(&new);
            if index == 0 {
                meanwhile(self);
            }
        }
        self.judge.observe("a slice that was written", spot, &slice);
        self.close(slice, spot, guard);
    }

    pub fn write_on_device(
        &mut self,
        view: &mut ViewMut<'_, u8, H>,
        spot: Spot,
        guard: Guard,
        inputs: &[(Source<'_, H>, Part)],
        meanwhile: &mut dyn FnMut(&mut Self),
    ) {
        let contents = guard.write.unwrap_or(Contents::Keep);
        let guard = Guard { side: Side::Device, write: Some(contents), ..guard };
        let (range, queue) = (guard.part.within(spot.len), self.queue(guard.queue));
        let spot = spot.part(&range);
        let output = self.open(spot, guard, |driver| {
            driver.run(view.map_device_mut(range, contents, queue), guard.drive)
        });
        meanwhile(self);
        let Some(output) = output else { return };

        let mut opened = Vec::new();
        for (index, (source, part)) in inputs.iter().enumerate() {
            self.judge.involve(source.spot);
            self.judge.crowded |= inputs[..index]
                .iter()
                .any(|(earlier, _)| earlier.spot.allocation == source.spot.allocation);
            let range = part.within(source.spot.len);
            let spot = source.spot.part(&range);
            let input = self.open(spot, Guard { write: None, ..guard }, |driver| {
                driver.run(source.view.map_device(range, queue), guard.drive)
            });
            opened.extend(input.map(|input| (input, spot)));
        }
        let mut arguments = vec![Argument::of(&output, spot)];
        arguments.extend(opened.iter().map(|(input, spot)| Argument::of(input, *spot)));
        let new = self.judge.fresh_bytes(spot.len >> u8::from(guard.half));
        self.judge.launch(&arguments, Some(new));
        self.close(output, spot, guard);
    }

    /// Judges the taking of a guard, and enters it in the model.
    pub fn open<G>(
        &mut self,
        spot: Spot,
        guard: Guard,
        take: impl FnOnce(Driver) -> hetmem::Result<G>,
    ) -> Option<G> {
        let (judge, side) = (&mut *self.judge, guard.side);
        let before = judge.moved();
        let taken = take(judge.driver());
        if side == Side::Host && judge.of(spot).device_only {
            judge.refused(taken, |error| *error == Error::DeviceOnly);
            return None;
        }
        let discard = guard.write == Some(Contents::Discard);
        judge.check_moved(before, spot, side, discard);
        let taken = judge.accept_driven(taken, guard.drive)?;
        judge.of(spot).set_stale(&spot.range(), side, false);
        if guard.write.is_some() {
            let other = if side == Side::Host { Side::Device } else { Side::Host };
            judge.of(spot).set_stale(&spot.range(), other, true);
        }
        if discard {
            let arbitrary = judge.unknowns.any(spot.len);
            judge.bytes(spot).copy_from_slice(&arbitrary);
        }
        Some(taken)
    }

    fn close<G>(&mut self, taken: G, spot: Spot, guard: Guard) {
        if guard.forget {
            self.judge.of(spot).forgotten = true;
            self.judge.crowded = true;
            mem::forget(taken);
        }
    }
}
