//! What a memory says about a span, and how it answers calls that make no sense.

use hetmem::{Error, Handle, Options, Sharing, Side, State, View, ViewMut};

use super::acts::Stage;
use super::model::Spot;
use super::ops::{Blunder, Guard};

impl<H: Handle> Stage<'_, H> {
    pub fn inspect(&mut self, view: &View<'_, u8, H>, spot: Spot, side: Side) -> Option<()> {
        let is_there = if side == Side::Host { State::is_on_host } else { State::is_on_device };
        let info = self.judge.accept(view.info())?;
        let model = self.judge.of(spot);
        let is_same = info.id == model.id
            && view.id() == model.id
            && info.sharing == model.sharing
            && (view.byte_offset(), view.byte_len()) == (spot.start as u64, spot.len as u64);
        ensure!(is_same, "{view:?} with {info:?} is not {spot:?}");
        let address = model.address.map(|address| address + spot.start as u64);
        ensure!(model.movable || info.address == address, "{info:?} was at {address:?}");
        ensure!(!info.evicted || model.movable, "{info:?} is not movable");

        let (before, is_mirrored) = (info.transfers, model.sharing == Sharing::Mirrored);
        self.open(spot, Guard::on(side), |_| view.ensure_on(side).wait())?;
        let after = self.judge.accept(view.info())?;
        // Other ranges move too when the table is full, or to make room.
        if is_mirrored && is_there(info.state) && self.judge.moves_only_stale_bytes() {
            ensure!(after.transfers == before, "{info:?} needed {:?}", after.transfers);
        }
        let has_arrived = spot.len == 0 || self.judge.setup.pressed || is_there(after.state);
        ensure!(has_arrived, "{after:?} should be on the {side}");

        let older = self.judge.allocations.iter().filter(|old| old.memory == self.judge.memory);
        let asked = Vec::from_iter(older.map(|old| (old.id, old.bytes.len() as u64)).take(3));
        for (id, len) in asked {
            match view.memory().info(id) {
                Ok(info) => {
                    ensure!((info.id, info.buffer_bytes) == (id, len), "{id:?} is {info:?}")
                }
                stale => self
                    .judge
                    .refused(stale, |error| *error == Error::StaleHandle && id != after.id),
            }
        }
        Some(())
    }

    pub fn blunder(&mut self, view: &mut ViewMut<'_, u8, H>, blunder: Blunder) {
        let (len, stranger) = (view.len(), self.stranger);
        let outside = |start, end| Error::OutOfRange { start, end, len };
        let (outcomes, expected) = match blunder {
            Blunder::ReadPastEnd => (
                vec![view.read(..=len).map(drop), view.device(..=len, self.queue(0)).map(drop)],
                outside(0, len + 1),
            ),
            Blunder::WriteReversed => (
                vec![view.overwrite(len + 1..len).map(drop), view.fill(len + 1..len, 7).wait()],
                outside(len + 1, len),
            ),
            Blunder::CopyFarAway => (
                vec![view.copy_from_slice(usize::MAX, &[7]).wait(), view.get(usize::MAX).map(drop)],
                outside(usize::MAX, usize::MAX),
            ),
            Blunder::AdvancePastEnd => {
                (vec![view.view().advance(len + 1), view.advance(len + 1)], outside(len + 1, len))
            }
            Blunder::OtherMemorysQueue => (
                vec![
                    view.device_overwrite(.., stranger).map(drop),
                    view.fill_on(.., 7, stranger),
                    view.memory().alloc_on::<u8>(stranger, 1, Options::plain()).map(drop),
                    stranger.memory().info(view.id()).map(drop),
                ],
                Error::OtherMemory,
            ),
        };
        for outcome in outcomes {
            self.judge.refused(outcome, |error| *error == expected);
        }
    }
}
