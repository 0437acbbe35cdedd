//! The state machine against a model that keeps each side's bytes.

use std::vec::Vec;

use super::*;

const GRANULE: usize = 4;
const LEN: usize = 38;
const SHARINGS: [Sharing; 4] =
    [Sharing::Coherent, Sharing::Maintained, Sharing::Mirrored, Sharing::Exclusive];

/// A buffer whose steps are carried out at once. Maintained memory is modelled as a cache that
/// holds every line, so that it needs the same care as a second copy.
struct Machine<const SLOTS: usize> {
    state: Coherence<heapless::Vec<Run, SLOTS>>,
    copies: [Vec<u32>; 2],
    steps: Vec<(Step, Bytes)>,
}

impl<const SLOTS: usize> Machine<SLOTS> {
    fn new(sharing: Sharing, zeroed: bool) -> Self {
        let mut state = Coherence::EMPTY;
        let layout = Layout {
            sharing,
            granule: Align::at_least(GRANULE as u64),
            len: LEN,
            device_fills: true,
        };
        state.reset(layout, zeroed);
        let junk = |junk| std::vec![junk; LEN];
        Self { state, copies: [junk(u32::MAX), junk(u32::MAX - 1)], steps: Vec::new() }
    }

    fn side(&mut self, side: Side, bytes: Bytes) -> &mut [u32] {
        let two = matches!(self.state.layout.sharing, Sharing::Maintained | Sharing::Mirrored);
        &mut self.copies[usize::from(two && side == Side::Device)][bytes.start..bytes.end]
    }

    fn access(&mut self, side: Side, mode: Mode, bytes: Bytes) -> &mut [u32] {
        loop {
            let plan = self.state.plan(side, mode, bytes);
            let change = match plan {
                Plan::Prepare(change) | Plan::Ready(Some(change)) => change,
                Plan::Ready(None) => break,
                Plan::WouldLose(_) | Plan::NoRoom => unreachable!("only marks are refused"),
            };
            self.carry_out(change);
            self.state.apply(change);
            assert_eq!(self.state.validate(), Ok(()));
            if matches!(plan, Plan::Ready(_)) {
                break;
            }
        }
        assert!(self.state.holder().is_none_or(|holder| holder == side));
        self.side(side, bytes)
    }

    fn carry_out(&mut self, Change { step, bytes, .. }: Change) {
        let Some(step) = step else { return };
        self.steps.push((step, bytes));
        let (from, to) = match step {
            Step::Upload | Step::Clean => (Side::Host, Side::Device),
            Step::Download | Step::Invalidate => (Side::Device, Side::Host),
            Step::ZeroHost => return self.side(Side::Host, bytes).fill(0),
            Step::ZeroDevice => return self.side(Side::Device, bytes).fill(0),
            Step::HandOver | Step::TakeBack => return,
        };
        let moved = self.side(from, bytes).to_vec();
        self.side(to, bytes).copy_from_slice(&moved);
    }
}

fn random_program<const SLOTS: usize>(sharing: Sharing, seed: u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let zeroed = rng.bool();
    let mut machine = Machine::<SLOTS>::new(sharing, zeroed);
    let mut expected = std::vec![zeroed.then_some(0); LEN];
    let mut scopes = std::vec![machine.state.whole()];
    for stamp in 1..60 {
        if rng.u8(..8) == 0 {
            scopes = std::vec![machine.state.whole()];
            machine.state.rejoin(scopes[0]);
            let at = rng.usize(1..=LEN / GRANULE) * GRANULE;
            if rng.bool() && machine.state.split(at) {
                scopes = std::vec![Bytes::new(0, at), Bytes::new(at, LEN)];
            }
        }
        let scope = scopes[rng.usize(..scopes.len())];
        let start = rng.usize(scope.start..scope.end);
        let bytes = Bytes::new(start, rng.usize(start + 1..=scope.end));
        let side = [Side::Host, Side::Device][rng.usize(..2)];
        let mode = [Mode::Read, Mode::Write, Mode::Overwrite][rng.usize(..3)];

        machine.steps.clear();
        let seen = machine.access(side, mode, bytes);
        for (seen, expected) in seen.iter_mut().zip(&mut expected[start..]) {
            if mode != Mode::Overwrite {
                assert_eq!(*seen, *expected.get_or_insert(*seen), "{sharing} seed {seed}");
            }
            if mode != Mode::Read {
                (*seen, *expected) = (stamp, Some(stamp));
            }
        }
        let reach =
            if SLOTS > 12 { bytes.outward(Align::at_least(GRANULE as u64), LEN) } else { scope };
        let is_handover = |step| matches!(step, Step::HandOver | Step::TakeBack);
        assert!(
            machine.steps.iter().all(|&(step, bytes)| is_handover(step) || reach.covers(bytes))
        );
    }
}

#[test]
fn every_read_sees_the_last_write_whatever_the_table_size() {
    for sharing in SHARINGS {
        for seed in 0..300 {
            random_program::<1>(sharing, seed);
            random_program::<2>(sharing, seed);
            random_program::<4>(sharing, seed);
            random_program::<16>(sharing, seed);
        }
    }
}

#[test]
fn overwriting_fetches_only_partly_covered_granules() {
    let mut machine = Machine::<8>::new(Sharing::Mirrored, false);
    machine.access(Side::Device, Mode::Overwrite, Bytes::new(0, LEN));
    machine.access(Side::Host, Mode::Overwrite, Bytes::new(2, 21));
    assert_eq!(
        machine.steps,
        [(Step::Download, Bytes::new(0, 4)), (Step::Download, Bytes::new(20, 24))]
    );
}

#[test]
fn a_full_table_widens_over_the_fewest_bytes() {
    let mut machine = Machine::<2>::new(Sharing::Mirrored, false);
    machine.access(Side::Device, Mode::Overwrite, Bytes::new(0, LEN));
    machine.access(Side::Host, Mode::Read, Bytes::new(28, 32));
    assert_eq!(machine.steps, [(Step::Download, Bytes::new(28, LEN))]);
}

#[test]
fn a_mark_loses_newer_bytes_only_when_told_to_and_only_whole_granules() {
    let mut machine = Machine::<8>::new(Sharing::Mirrored, true);
    machine.access(Side::Device, Mode::Overwrite, Bytes::new(8, 16));
    let mark = |discard, start, end| {
        machine.state.plan(Side::Host, Mode::Mark { discard }, Bytes::new(start, end))
    };
    assert_eq!(mark(false, 0, 12), Plan::WouldLose(8));
    assert_eq!(mark(true, 8, 10), Plan::WouldLose(8));
    assert_eq!(mark(true, 0, 2), Plan::WouldLose(0));
    assert!(matches!(mark(true, 0, 12), Plan::Ready(Some(_))));
    assert!(matches!(mark(false, 0, 8), Plan::Ready(Some(_))));
}

#[test]
fn a_mark_cannot_stand_in_for_cache_maintenance() {
    let mut machine = Machine::<8>::new(Sharing::Maintained, true);
    let (mark, bytes) = (Mode::Mark { discard: true }, Bytes::new(8, 16));
    machine.access(Side::Host, Mode::Write, bytes);
    assert_eq!(machine.state.plan(Side::Device, mark, bytes), Plan::WouldLose(8));
    machine.access(Side::Device, Mode::Read, bytes);
    assert!(matches!(machine.state.plan(Side::Device, mark, bytes), Plan::Ready(Some(_))));
}

#[test]
fn a_full_table_never_fetches_over_marked_bytes() {
    let mut machine = Machine::<1>::new(Sharing::Mirrored, true);
    machine.access(Side::Device, Mode::Overwrite, Bytes::new(0, LEN));
    let plan = machine.state.plan(Side::Host, Mode::Mark { discard: true }, Bytes::new(8, 16));
    assert_eq!(plan, Plan::NoRoom);
}
