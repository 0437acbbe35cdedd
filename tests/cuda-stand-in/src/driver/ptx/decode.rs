//! From an instruction's text to its operation and slots, with the ISA's checks of types.

use std::collections::HashMap;

use super::Class::{Float, Predicate, Signed, Unsigned, Untyped};
use super::{FIRST_PARAMETER, Instruction, Operation, Rounding, SPECIAL_REGISTERS, Slot, Type};

const UNSUPPORTED: &str = "the instruction is not supported";
/// What a register holds before it is written.
const GARBAGE: u64 = 0xA5A5_A5A5_A5A5_A5A5;

/// The names of one kernel.
#[derive(Default)]
pub struct Scope {
    registers: HashMap<String, (Slot, Type)>,
    parameters: HashMap<String, (Slot, Type)>,
    labels: HashMap<String, usize>,
    values: Vec<u64>,
}

impl Scope {
    fn slot(&mut self, value: u64) -> Slot {
        self.values.push(value);
        FIRST_PARAMETER + self.values.len() - 1
    }

    pub fn into_values(self) -> Vec<u64> {
        [vec![0; FIRST_PARAMETER], self.values].concat()
    }

    fn check_new(&self, name: &str) -> Result<(), String> {
        let follows = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '$';
        let well_formed = name.starts_with(|c: char| c == '%' || follows(c) && !c.is_ascii_digit())
            && name.chars().skip(1).all(follows);
        let taken = SPECIAL_REGISTERS.contains(&name)
            || self.registers.contains_key(name)
            || self.parameters.contains_key(name)
            || self.labels.contains_key(name);
        if well_formed && !taken { Ok(()) } else { Err(format!("`{name}` is malformed or taken")) }
    }

    pub fn declare(&mut self, name: &str, kind: Type, parameter: bool) -> Result<(), String> {
        self.check_new(name)?;
        let slot = self.slot(GARBAGE);
        let names = if parameter { &mut self.parameters } else { &mut self.registers };
        names.insert(name.into(), (slot, kind));
        Ok(())
    }

    pub fn label(&mut self, name: &str, at: usize) -> Result<(), String> {
        self.check_new(name)?;
        self.labels.insert(name.into(), at);
        Ok(())
    }

    /// Loads, stores and conversions may use a register that is `wider` than their type.
    fn register(&self, name: &str, wanted: Type, wider: bool) -> Result<Slot, String> {
        let (slot, kind) = self.registers.get(name).ok_or(format!("`{name}` is not a register"))?;
        let classes_agree = match (kind.class, wanted.class) {
            (Predicate, other) | (other, Predicate) => other == Predicate,
            (Untyped, _) | (_, Untyped) => true,
            (have, want) => (have == Float) == (want == Float),
        };
        let fits = kind.bits == wanted.bits || wider && kind.bits > wanted.bits;
        if classes_agree && fits { Ok(*slot) } else { Err(format!("`{name}` has the wrong type")) }
    }

    fn source(&mut self, text: &str, wanted: Type, wider: bool) -> Result<Slot, String> {
        if !text.starts_with(|c: char| c == '-' || c.is_ascii_digit()) {
            return self.register(text, wanted, wider);
        }
        let bits = text.strip_prefix("0f").or(text.strip_prefix("0F"));
        let value = match (bits, wanted.class) {
            (Some(bits), Float | Untyped) if bits.len() == 8 => u64::from_str_radix(bits, 16).ok(),
            (None, Float) if text.contains(['.', 'e']) => {
                text.parse().ok().map(|value: f64| (value as f32).to_bits().into())
            }
            (_, Float) => None,
            _ => integer(text),
        };
        Ok(self.slot(value.ok_or(format!("`{text}` is not a constant of this type"))?))
    }

    /// The slots of the base and the offset of `[base+offset]`.
    fn address(&mut self, text: &str) -> Result<[Slot; 2], String> {
        let (base, offset) = split_address(text)?;
        Ok([self.register(base, Type::U64, false)?, self.slot(offset)])
    }

    pub fn decode(&mut self, text: &str) -> Result<Instruction, String> {
        let (mut opcode, mut rest) = first_word(text);
        let mut guard = None;
        if let Some(predicate) = opcode.strip_prefix('@') {
            let name = predicate.strip_prefix('!').unwrap_or(predicate);
            guard = Some((self.register(name, Type::PREDICATE, false)?, name == predicate));
            (opcode, rest) = first_word(rest);
        }
        let operands: Vec<&str> = rest.split(',').map(str::trim).collect();
        let mut words: Vec<&str> = opcode.split('.').collect();
        let kind = words.last().and_then(|word| Type::named(word));
        words.truncate(words.len() - usize::from(kind.is_some()));
        let zero = self.slot(0);
        let mut new = Instruction {
            guard,
            operation: Operation::Move,
            source_type: kind.unwrap_or(Type::U64),
            result_type: kind.unwrap_or(Type::U64),
            result: zero,
            sources: [zero; 3],
        };
        match (&words[..], kind, &operands[..]) {
            (["ret" | "exit"] | ["ret", "uni"], None, [""]) => new.operation = Operation::Return,
            (["bra"] | ["bra", "uni"], None, [label]) => {
                new.operation = Operation::Branch(*self.labels.get(*label).ok_or("no such label")?);
            }
            (["ld", "param"], Some(kind), [to, from]) => {
                let (name, offset) = split_address(from)?;
                let (slot, declared) = *self.parameters.get(name).ok_or("no such parameter")?;
                if offset != 0 || kind.bits > declared.bits {
                    return Err("the load does not match the parameter".into());
                }
                (new.result, new.sources[0]) = (self.register(to, kind, true)?, slot);
            }
            (["ld", space @ ..], Some(kind), [to, from])
                if kind.bits >= 8 && (is_global(space) || space == ["global", "nc"]) =>
            {
                let [base, offset] = self.address(from)?;
                (new.operation, new.result) = (Operation::Load, self.register(to, kind, true)?);
                new.sources = [base, offset, zero];
            }
            (["st", space @ ..], Some(kind), [to, from]) if kind.bits >= 8 && is_global(space) => {
                let [base, offset] = self.address(to)?;
                new.operation = Operation::Store;
                new.sources = [base, offset, self.source(from, kind, true)?];
            }
            (["cvt", rounding @ .., target], Some(kind), [to, from]) => {
                new.result_type = Type::named(target).ok_or(UNSUPPORTED)?;
                new.operation = conversion(rounding, new.result_type, kind).ok_or(UNSUPPORTED)?;
                new.result = self.register(to, new.result_type, true)?;
                new.sources[0] =
                    special(from, kind).map_or_else(|| self.source(from, kind, true), Ok)?;
            }
            (_, Some(kind), [to, sources @ ..]) => {
                let (operation, count) = arithmetic(&words, kind).ok_or(UNSUPPORTED)?;
                if sources.len() != count {
                    return Err(format!("it takes {} operands", count + 1));
                }
                new.operation = operation;
                new.result_type = match words[..] {
                    ["setp", _] => Type::PREDICATE,
                    [_, "wide"] => Type { bits: 2 * kind.bits, ..kind },
                    _ => kind,
                };
                new.result = self.register(to, new.result_type, false)?;
                for (index, text) in sources.iter().enumerate() {
                    let wanted = match (words[0], index) {
                        ("shl" | "shr", 1) => Type::U32,
                        ("selp", 2) => Type::PREDICATE,
                        ("mad", 2) => new.result_type,
                        _ => kind,
                    };
                    let special = special(text, kind).filter(|_| words[0] == "mov");
                    new.sources[index] =
                        special.map_or_else(|| self.source(text, wanted, false), Ok)?;
                }
            }
            _ => return Err(UNSUPPORTED.into()),
        }
        Ok(new)
    }
}

fn first_word(text: &str) -> (&str, &str) {
    text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), ""))
}

fn is_global(space: &[&str]) -> bool {
    matches!(space, [] | ["global"] | ["volatile"] | ["volatile", "global"])
}

fn special(name: &str, kind: Type) -> Option<Slot> {
    let (register, axis) =
        name.split_once('.').filter(|_| kind.bits == 32 && kind.class != Float)?;
    let register = SPECIAL_REGISTERS.iter().position(|known| *known == register)?;
    Some(3 * register + ["x", "y", "z"].iter().position(|known| *known == axis)?)
}

fn integer(text: &str) -> Option<u64> {
    if let Some(magnitude) = text.strip_prefix('-') {
        return integer(magnitude).map(u64::wrapping_neg);
    }
    let text = text.strip_suffix('U').unwrap_or(text);
    let (digits, radix) = match text.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (digits, 16),
        Some(("0b" | "0B", digits)) => (digits, 2),
        _ => (text, if text.starts_with('0') { 8 } else { 10 }),
    };
    u64::from_str_radix(digits, radix).ok()
}

fn split_address(text: &str) -> Result<(&str, u64), String> {
    let inner =
        text.strip_prefix('[').and_then(|text| text.strip_suffix(']')).ok_or("no address")?;
    let (base, offset) = inner.split_once('+').unwrap_or((inner, "0"));
    Ok((base.trim(), integer(offset.trim()).ok_or("bad offset")?))
}

fn conversion(rounding: &[&str], to: Type, from: Type) -> Option<Operation> {
    Some(match (rounding, to.class, from.class) {
        ([], Signed | Unsigned, Signed | Unsigned) => Operation::Move,
        (["rn"], Float, Signed | Unsigned) => Operation::ToFloat,
        (["rni"], Signed | Unsigned, Float) => Operation::ToInteger(Rounding::Nearest),
        (["rzi"], Signed | Unsigned, Float) => Operation::ToInteger(Rounding::Zero),
        (["rmi"], Signed | Unsigned, Float) => Operation::ToInteger(Rounding::Down),
        (["rpi"], Signed | Unsigned, Float) => Operation::ToInteger(Rounding::Up),
        _ => return None,
    })
}

/// The operation of an instruction that only computes, and how many sources it has.
fn arithmetic(words: &[&str], kind: Type) -> Option<(Operation, usize)> {
    use Operation::*;
    if kind.bits == 8 {
        return None;
    }
    Some(match (words, kind.class) {
        (["mov"], _) => (Move, 1),
        (["cvta", "global"] | ["cvta", "to", "global"], _) if kind == Type::U64 => (Move, 1),
        (["add"], Signed | Unsigned | Float) | (["add", "rn"], Float) => (Add, 2),
        (["sub"], Signed | Unsigned | Float) | (["sub", "rn"], Float) => (Subtract, 2),
        (["mul"] | ["mul", "rn"], Float) => (Multiply, 2),
        (["mul" | "mad", "wide"], _) if kind.bits == 64 => return None,
        (["mul", "lo" | "wide"], Signed | Unsigned) => (MultiplyAdd, 2),
        (["mad", "lo" | "wide"], Signed | Unsigned) | (["mad" | "fma", "rn"], Float) => {
            (MultiplyAdd, 3)
        }
        (["mul", "hi"], Signed | Unsigned) => (MultiplyHighAdd, 2),
        (["mad", "hi"], Signed | Unsigned) => (MultiplyHighAdd, 3),
        (["div"], Signed | Unsigned) | (["div", "rn"], Float) => (Divide, 2),
        (["rem"], Signed | Unsigned) => (Remainder, 2),
        (["min"], Signed | Unsigned | Float) => (Minimum, 2),
        (["max"], Signed | Unsigned | Float) => (Maximum, 2),
        (["neg"], Signed | Float) => (Negate, 1),
        (["abs"], Signed | Float) => (Absolute, 1),
        (["sqrt", "rn"], Float) => (SquareRoot, 1),
        (["and"], Untyped | Predicate) => (And, 2),
        (["or"], Untyped | Predicate) => (Or, 2),
        (["xor"], Untyped | Predicate) => (Xor, 2),
        (["not"], Untyped | Predicate) => (Not, 1),
        (["shl"], Untyped) => (ShiftLeft, 2),
        (["shr"], Untyped | Signed | Unsigned) => (ShiftRight, 2),
        (["selp"], Untyped | Signed | Unsigned | Float) => (Select, 3),
        (["setp", test], _) => (Compare(comparison(test, kind)?), 2),
        _ => return None,
    })
}

fn comparison(test: &str, kind: Type) -> Option<[bool; 4]> {
    let unordered = test.strip_suffix('u').filter(|_| kind.class == Float);
    let [less, equal, greater] = match (unordered.unwrap_or(test), kind.class) {
        (_, Predicate) => return None,
        ("eq", _) => [false, true, false],
        ("ne", _) => [true, false, true],
        (_, Untyped) => return None,
        ("lt", _) | ("lo", Unsigned) => [true, false, false],
        ("le", _) | ("ls", Unsigned) => [true, true, false],
        ("gt", _) | ("hi", Unsigned) => [false, false, true],
        ("ge", _) | ("hs", Unsigned) => [false, true, true],
        _ => return None,
    };
    Some([less, equal, greater, unordered.is_some()])
}
