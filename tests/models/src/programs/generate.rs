//! Programs from dice.

use hetmem::sim::Profile;
use hetmem::{Advice, Contents, Destination, Intent, Side};

use super::ops::{Act, At, Drive, Element, Guard, Op, Part, Setup, Tables, Typed};
use crate::Dice;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weather {
    Fair,
    Failures,
    Loss,
}

const MOST_OPS: usize = 82;

/// The program ends with the dice.
pub fn program(
    profile: Profile,
    weather: Weather,
    pressed: bool,
    mut dice: Dice<'_>,
) -> (Setup, Vec<Op>) {
    let mut author = Author { forgets: !dice.one_in(3), dice, pressed };
    let setup = author.setup(profile, weather);
    let (doomed_op, doomed_call) = (author.dice.within(2..=39), author.dice.within(1..=19));
    let mut ops = vec![author.alloc(), author.alloc()];
    while ops.len() < MOST_OPS && !author.dice.is_spent() {
        ops.push(author.op());
    }
    if weather == Weather::Loss {
        ops.insert(ops.len().min(doomed_op), Op::Lose(doomed_call));
    }
    (setup, ops)
}

struct Author<'a> {
    dice: Dice<'a>,
    forgets: bool,
    pressed: bool,
}

impl Author<'_> {
    fn one_in(&mut self, n: u8) -> bool {
        self.dice.one_in(n)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        self.dice.pick(choices)
    }

    fn several<T>(&mut self, most: usize, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.dice.within(1..=most)).map(|_| make(self)).collect()
    }

    fn index(&mut self) -> u8 {
        self.dice.within(0..=11)
    }

    fn maybe_queue(&mut self) -> Option<u8> {
        self.one_in(3).then(|| self.index())
    }

    fn setup(&mut self, profile: Profile, weather: Weather) -> Setup {
        Setup {
            profiles: [profile, self.pick(&Profile::ALL)],
            seed: self.dice.within(0..=u32::MAX).into(),
            tables: self.pick(&[
                Tables::TwoRanges,
                Tables::FourRanges,
                Tables::Fixed,
                Tables::Roomy,
            ]),
            copy_engine: !self.one_in(3),
            ordering: !self.one_in(4),
            imports: !self.one_in(4),
            lazy: self.one_in(3),
            fill_pattern: self.pick(&[1, 4, 128]),
            granule: self.pick(&[1, 16, 64, 256, 256, 1024]),
            staging_chunk: self.pick(&[100, 256, 1000, 1 << 20]),
            region_size: self.pick(&[1024, 8192, 32768]),
            budget: (self.pressed || self.one_in(3)).then(|| self.pick(&[8192, 16384])),
            pressed: self.pressed,
            failure_rate: match weather {
                Weather::Failures => self.pick(&[0.01, 0.05, 0.2]),
                Weather::Fair | Weather::Loss => 0.0,
            },
        }
    }

    fn alloc(&mut self) -> Op {
        use Intent::{DeviceOnly, Pinned, Plain, Unified};
        Op::Alloc {
            second_memory: self.one_in(8),
            len: match self.dice.below(10) {
                0 => self.dice.within(0..=39),
                1..5 => self.pick(&[1024, 1100, 2048]),
                _ => self.dice.within(0..=5999),
            },
            intent: self.pick(&[Plain, Plain, Plain, Pinned, Unified, DeviceOnly]),
            zeroed: !self.one_in(3),
            movable: self.pressed && !self.one_in(6),
            align_log2: self.pick(&[0, 0, 0, 0, 9, 10]),
            on_queue: self.maybe_queue(),
            drive: self.drive(),
        }
    }

    fn op(&mut self) -> Op {
        match self.dice.below(100) {
            0..7 => self.alloc(),
            7..13 => Op::Free(self.index()),
            13..15 => Op::SplitOff(self.index(), self.boundary()),
            15..20 => Op::Join(self.index()),
            20..23 => Op::ReleaseHostHalf(self.index(), self.drive()),
            23..25 => Op::ReopenQueue(self.index()),
            25 => Op::Finish(self.drive()),
            26 => Op::Trim,
            27..30 => Op::Pin {
                len: self.pick(&[0, 20, 1024, 1024, 1100, 4096]),
                skew: self.pick(&[0, 0, 0, 4, 31]),
            },
            30..33 => Op::HandBack(self.index()),
            33..43 | 56..60 if self.pressed => {
                Op::Compact(self.pick(&[1, 300, 2000, u16::MAX]), self.drive())
            }
            43..46 if self.pressed => Op::Expect,
            46..56 if self.pressed => self.alloc(),
            _ => Op::Use(self.index(), self.act(0)),
        }
    }

    fn act(&mut self, depth: u8) -> Act {
        match self.dice.below(if depth < 3 { 100 } else { 84 }) {
            0..21 => Act::Guard(self.guard()),
            21..27 => Act::Prefetch(self.part(), self.side(), self.maybe_queue()),
            27 => Act::Advise(
                self.part(),
                self.pick(&[Advice::ReadMostly, Advice::PreferredLocation(Destination::Host)]),
            ),
            28..32 => Act::Readers(self.several(4, Self::guard)),
            32..40 => Act::Kernel {
                output: self.guard(),
                inputs: self.several(3, |author| (author.index(), author.part())),
            },
            40..45 => Act::CopyToSlice(self.part(), self.drive()),
            45..50 => Act::CopyFromSlice(self.part(), self.drive()),
            50..59 => Act::CopyFrom {
                source: self.index(),
                from: self.part(),
                to: self.at(),
                on_queue: self.maybe_queue(),
                drive: self.drive(),
            },
            59..65 => Act::CopyWithin { from: self.part(), to: self.at(), drive: self.drive() },
            65..77 => Act::Typed(self.part(), self.element(), self.typed()),
            77..80 => Act::Mark {
                part: self.part(),
                side: self.side(),
                queue: self.index(),
                contents: self.contents(),
                contested: self.one_in(3),
            },
            80..82 => Act::EnsureOn(self.side(), self.drive()),
            82..84 => Act::Synchronize(self.drive()),
            84..89 => Act::Slice(self.part(), Box::new(self.act(depth + 1))),
            _ => Act::Split {
                at: self.boundary(),
                keep_left: self.one_in(2),
                kept: (!self.one_in(3)).then(|| self.guard()),
                acts: self.several(3, |author| author.act(depth + 1)),
            },
        }
    }

    fn guard(&mut self) -> Guard {
        Guard {
            part: self.part(),
            side: self.side(),
            queue: self.index(),
            write: (!self.one_in(3)).then(|| self.contents()),
            half: self.one_in(4),
            forget: self.forgets && self.one_in(8),
            drive: self.drive(),
        }
    }

    fn element(&mut self) -> Element {
        use Element::*;
        self.pick(&[Bytes1, Bytes2, Bytes3, Bytes4, Bytes12, Bytes48, Bytes2048, U32, U64])
    }

    fn typed(&mut self) -> Typed {
        match self.dice.below(6) {
            0 => Typed::Get,
            1 => Typed::Set,
            _ => Typed::Fill {
                period: self.pick(&[1, 2, 4, 255, 255, 255]),
                on_queue: self.maybe_queue(),
                drive: self.drive(),
            },
        }
    }

    fn side(&mut self) -> Side {
        self.pick(&[Side::Host, Side::Device])
    }

    fn contents(&mut self) -> Contents {
        self.pick(&[Contents::Keep, Contents::Discard])
    }

    fn drive(&mut self) -> Drive {
        match self.dice.below(10) {
            0 | 1 => Drive::Poll,
            2 => Drive::Try,
            3 => Drive::Abandon(self.pick(&[1, 1, 2, 5, 40])),
            _ => Drive::Wait,
        }
    }

    fn at(&mut self) -> At {
        match self.dice.below(10) {
            0 => At(0, 0),
            1 => At(u16::MAX, 0),
            _ => At(self.dice.within(0..=u16::MAX), self.pick(&[0, 0, 0, 3, 5, 8])),
        }
    }

    /// Mostly a place where a split is allowed.
    fn boundary(&mut self) -> At {
        At(self.dice.within(0..=u16::MAX), self.pick(&[0, 5, 8, 8, 8, 8, 10]))
    }

    fn part(&mut self) -> Part {
        let start = self.at();
        match self.dice.below(8) {
            0 => Part(At(0, 0), At(u16::MAX, 0)),
            1 | 2 => Part(start, At(start.0.saturating_add(self.dice.within(0..=5999)), start.1)),
            _ => Part(start, self.at()),
        }
    }
}
