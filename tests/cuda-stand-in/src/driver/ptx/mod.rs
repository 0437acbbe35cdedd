//! An interpreter for scalar PTX: integer and `f32` arithmetic, compares, predicated branches,
//! and global loads and stores. Threads run one after another, each to its end.

mod decode;
mod execute;
mod parse;

pub use parse::parse;

use super::error::Result;
use super::pages::Bytes;

#[derive(Clone, Copy)]
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
}

pub trait Memory {
    fn access(&mut self, address: u64, size: u64, writes: bool) -> Result<Bytes>;
}

/// An index into a thread's values: special registers, then parameters, then registers and
/// constants as they appear.
type Slot = usize;

/// Each has an x, a y and a z slot.
const SPECIAL_REGISTERS: [&str; 4] = ["%tid", "%ntid", "%ctaid", "%nctaid"];
const FIRST_PARAMETER: Slot = 3 * SPECIAL_REGISTERS.len();

pub struct Kernel {
    pub name: String,
    parameters: Vec<Type>,
    initial: Vec<u64>,
    code: Vec<Instruction>,
}

impl Kernel {
    pub fn parameter_sizes(&self) -> impl Iterator<Item = usize> {
        self.parameters.iter().map(|parameter| parameter.bits as usize / 8)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Untyped,
    Unsigned,
    Signed,
    Float,
    Predicate,
}

#[derive(Clone, Copy, PartialEq)]
struct Type {
    class: Class,
    bits: u32,
}

impl Type {
    const PREDICATE: Self = Self { class: Class::Predicate, bits: 1 };
    const U32: Self = Self { class: Class::Unsigned, bits: 32 };
    const U64: Self = Self { class: Class::Unsigned, bits: 64 };

    fn named(name: &str) -> Option<Self> {
        let (class, bits) = match name.split_at_checked(1)? {
            ("p", "red") => return Some(Self::PREDICATE),
            ("f", bits @ "32") => (Class::Float, bits),
            ("b", bits) => (Class::Untyped, bits),
            ("u", bits) => (Class::Unsigned, bits),
            ("s", bits) => (Class::Signed, bits),
            _ => return None,
        };
        bits.parse()
            .ok()
            .filter(|bits| [8, 16, 32, 64].contains(bits))
            .map(|bits| Self { class, bits })
    }

    /// Takes this type's bits of `value`, and extends them as its sign asks.
    fn extend(self, value: u64) -> u64 {
        let spare = 64 - self.bits;
        match self.class {
            Class::Signed => ((value << spare) as i64 >> spare) as u64,
            _ => value << spare >> spare,
        }
    }
}

#[derive(Clone, Copy)]
enum Rounding {
    Nearest,
    Zero,
    Down,
    Up,
}

#[derive(Clone, Copy)]
enum Operation {
    Move,
    Add,
    Subtract,
    /// `a * b + c`, keeping the low half, or all of it where the result is twice as wide.
    MultiplyAdd,
    MultiplyHighAdd,
    Multiply,
    Divide,
    Remainder,
    Minimum,
    Maximum,
    Negate,
    Absolute,
    SquareRoot,
    And,
    Or,
    Xor,
    Not,
    ShiftLeft,
    ShiftRight,
    /// What to answer if `a` is less, equal, greater or unordered.
    Compare([bool; 4]),
    Select,
    ToFloat,
    ToInteger(Rounding),
    Load,
    Store,
    Branch(usize),
    Return,
}

struct Instruction {
    /// The predicate, and the value at which the instruction runs.
    guard: Option<(Slot, bool)>,
    operation: Operation,
    source_type: Type,
    result_type: Type,
    result: Slot,
    sources: [Slot; 3],
}
