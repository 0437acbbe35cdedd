//! Running decoded instructions.

use std::cmp::Ordering;

use super::Operation::*;
use super::{Class, FIRST_PARAMETER, Instruction, Kernel, Memory, Rounding, Shape, Type};
use crate::driver::error::{Error, Result, require};

/// A thread that branches this often is taken to be stuck.
const MOST_BRANCHES: u32 = 1 << 28;

fn positions([x, y, z]: [u32; 3]) -> impl Iterator<Item = [u64; 3]> {
    let axis = |size| 0..u64::from(size);
    axis(z).flat_map(move |k| axis(y).flat_map(move |j| axis(x).map(move |i| [i, j, k])))
}

impl Kernel {
    pub fn run(&self, shape: Shape, arguments: &[u64], memory: &mut impl Memory) -> Result {
        let mut initial = self.initial.clone();
        initial[3..6].copy_from_slice(&shape.block.map(u64::from));
        initial[9..12].copy_from_slice(&shape.grid.map(u64::from));
        initial[FIRST_PARAMETER..][..arguments.len()].copy_from_slice(arguments);
        let mut values = initial.clone();
        for block in positions(shape.grid) {
            initial[6..9].copy_from_slice(&block);
            for thread in positions(shape.block) {
                values.copy_from_slice(&initial);
                values[..3].copy_from_slice(&thread);
                self.run_thread(&mut values, memory)?;
            }
        }
        Ok(())
    }

    fn run_thread(&self, values: &mut [u64], memory: &mut impl Memory) -> Result {
        let (mut next, mut branches) = (0, 0);
        while let Some(instruction) = self.code.get(next) {
            next += 1;
            if instruction.guard.is_some_and(|(slot, runs)| (values[slot] & 1 == 1) != runs) {
                continue;
            }
            let [a, b, c] = instruction.sources;
            let (a, b, c) = (values[a], values[b], values[c]);
            let size = instruction.source_type.bits as usize / 8;
            let result = match instruction.operation {
                Return => break,
                Branch(target) => {
                    (next, branches) = (target, branches + 1);
                    require(branches < MOST_BRANCHES, Error::LAUNCH_TIMEOUT)?;
                    continue;
                }
                Store => {
                    memory
                        .access(a.wrapping_add(b), size as u64, true)?
                        .write(&c.to_le_bytes()[..size]);
                    continue;
                }
                Load => {
                    let mut bytes = [0; 8];
                    memory.access(a.wrapping_add(b), size as u64, false)?.read(&mut bytes[..size]);
                    u64::from_le_bytes(bytes)
                }
                Move => instruction.source_type.extend(a),
                Select => {
                    if c & 1 == 1 {
                        a
                    } else {
                        b
                    }
                }
                _ if instruction.source_type.class == Class::Float => float(instruction, a, b, c),
                _ => integer(instruction, a, b, c),
            };
            values[instruction.result] = instruction.result_type.extend(result);
        }
        Ok(())
    }
}

fn answer(answers: [bool; 4], order: Option<Ordering>) -> u64 {
    answers[order.map_or(3, |order| (order as i8 + 1) as usize)].into()
}

/// Works on the operands' mathematical values; the caller keeps the bits that fit.
#[inline]
fn integer(instruction: &Instruction, a: u64, b: u64, c: u64) -> u64 {
    let kind = instruction.source_type;
    let value = |bits| match kind.class {
        Class::Signed => i128::from(kind.extend(bits) as i64),
        _ => i128::from(kind.extend(bits)),
    };
    let shift = (b as u32).min(kind.bits);
    let (a, b, c) = (value(a), value(b), i128::from(c));
    (match instruction.operation {
        Add => a + b,
        Subtract => a - b,
        MultiplyAdd => a.wrapping_mul(b).wrapping_add(c),
        MultiplyHighAdd => (a.wrapping_mul(b) >> kind.bits) + c,
        // The ISA leaves the result of a division by zero open.
        Divide => a.checked_div(b).unwrap_or(-1),
        Remainder => a.checked_rem(b).unwrap_or(-1),
        Minimum => a.min(b),
        Maximum => a.max(b),
        Negate => -a,
        Absolute => a.abs(),
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        Not => !a,
        ShiftLeft => a << shift,
        ShiftRight => a >> shift,
        Compare(answers) => answer(answers, Some(a.cmp(&b))).into(),
        ToFloat => (a as f32).to_bits().into(),
        _ => unreachable!("not decoded for integers"),
    }) as u64
}

fn float(instruction: &Instruction, a: u64, b: u64, c: u64) -> u64 {
    let [a, b, c] = [a, b, c].map(|bits| f32::from_bits(bits as u32));
    let result = match instruction.operation {
        Add => a + b,
        Subtract => a - b,
        Multiply => a * b,
        MultiplyAdd => a.mul_add(b, c),
        Divide => a / b,
        Minimum => a.min(b),
        Maximum => a.max(b),
        Negate => -a,
        Absolute => a.abs(),
        SquareRoot => a.sqrt(),
        Compare(answers) => return answer(answers, a.partial_cmp(&b)),
        ToInteger(rounding) => return to_integer(a, rounding, instruction.result_type),
        _ => unreachable!("not decoded for floats"),
    };
    result.to_bits().into()
}

/// Values beyond the type's range are clamped to it.
fn to_integer(value: f32, rounding: Rounding, kind: Type) -> u64 {
    let rounded = match rounding {
        Rounding::Nearest => value.round_ties_even(),
        Rounding::Zero => value.trunc(),
        Rounding::Down => value.floor(),
        Rounding::Up => value.ceil(),
    };
    let least = if kind.class == Class::Signed { -1 << (kind.bits - 1) } else { 0 };
    (rounded as i128).clamp(least, least + (1 << kind.bits) - 1) as u64
}
