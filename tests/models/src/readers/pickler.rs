//! Writes JSON values as Python's `pickle.dumps` writes the same dicts and lists.

use std::ptr;

use serde_json::Value;

/// The ways in which Python may write one value.
#[derive(Clone, Copy, Debug)]
pub(super) struct Style {
    pub protocol: u8,
    /// A fast pickler has none, and neither has what `pickletools.optimize` leaves of a tree.
    pub has_memo: bool,
    /// Whether the lists inside the value are tuples.
    pub has_tuples: bool,
    /// How many items go into their container at once.
    pub batch: usize,
}

/// What `pickle.dumps(value, protocol)` gives.
pub fn dumps(value: &Value, protocol: u8) -> Vec<u8> {
    dumps_in(value, Style { protocol, has_memo: true, has_tuples: false, batch: 1000 })
}

pub(super) fn dumps_in(value: &Value, style: Style) -> Vec<u8> {
    let mut pickler = Pickler { out: Vec::new(), style, root: value, memo: Vec::new() };
    if style.protocol >= 2 {
        pickler.out.extend([0x80, style.protocol]);
    }
    pickler.save(value);
    pickler.out.push(b'.');
    if style.protocol >= 4 {
        let frame = (pickler.out.len() as u64 - 2).to_le_bytes();
        pickler.out.splice(2..2, [0x95].into_iter().chain(frame));
    }
    pickler.out
}

#[derive(Clone, Copy, PartialEq)]
enum Object<'a> {
    Text(&'a str),
    Container(&'a Value),
}

struct Pickler<'a> {
    out: Vec<u8>,
    style: Style,
    root: &'a Value,
    /// Equal values are taken to be one object.
    memo: Vec<Object<'a>>,
}

impl<'a> Pickler<'a> {
    fn save(&mut self, value: &'a Value) {
        let protocol = self.style.protocol;
        match value {
            Value::Null => self.out.push(b'N'),
            Value::Bool(truth) if protocol >= 2 => self.out.push(0x89 - u8::from(*truth)),
            Value::Bool(truth) => self.line(format!("I0{}", u8::from(*truth))),
            Value::Number(number) => match (number.as_i128(), number.as_f64()) {
                (Some(whole), _) => self.number(whole),
                (_, Some(float)) if protocol >= 1 => self.put(b"G", &float.to_be_bytes()),
                _ => self.line(format!("F{number}")),
            },
            Value::String(text) => self.text(text),
            _ if self.recall(Object::Container(value)) => {}
            Value::Array(items) if self.style.has_tuples && !ptr::eq(value, self.root) => {
                self.tuple(items);
                self.remember(Object::Container(value));
            }
            Value::Array(items) => {
                self.container(value, *b"l]ae", items.iter().map(|item| (None, item)).collect());
            }
            Value::Object(pairs) => {
                let pairs = pairs.iter().map(|(key, item)| (Some(key.as_str()), item));
                self.container(value, *b"d}su", pairs.collect());
            }
        }
    }

    fn container(
        &mut self,
        value: &'a Value,
        [marked, empty, add_one, add_many]: [u8; 4],
        entries: Vec<(Option<&'a str>, &'a Value)>,
    ) {
        let is_text = self.style.protocol == 0;
        self.out.extend(if is_text { vec![b'(', marked] } else { vec![empty] });
        self.remember(Object::Container(value));
        for batch in entries.chunks(if is_text { 1 } else { self.style.batch }) {
            self.out.extend((batch.len() > 1).then_some(b'('));
            for &(key, item) in batch {
                key.into_iter().for_each(|key| self.text(key));
                self.save(item);
            }
            self.out.push(if batch.len() > 1 { add_many } else { add_one });
        }
    }

    fn tuple(&mut self, items: &'a [Value]) {
        let short = match (self.style.protocol, items.len()) {
            (1.., 0) => Some(b')'),
            (2.., len @ 1..=3) => Some(0x84 + len as u8),
            _ => None,
        };
        self.out.extend(short.is_none().then_some(b'('));
        items.iter().for_each(|item| self.save(item));
        self.out.push(short.unwrap_or(b't'));
    }

    fn number(&mut self, number: i128) {
        let bytes = number.to_le_bytes();
        match (self.style.protocol, number) {
            (1.., 0..256) => self.put(b"K", &bytes[..1]),
            (1.., 0..65536) => self.put(b"M", &bytes[..2]),
            (1.., -0x8000_0000..0x8000_0000) => self.put(b"J", &bytes[..4]),
            (0, -0x8000_0000..0x8000_0000) => self.line(format!("I{number}")),
            (2.., _) => self.put(&[0x8a, 9], &bytes[..9]),
            _ => self.line(format!("L{number}L")),
        }
    }

    fn text(&mut self, text: &'a str) {
        if self.recall(Object::Text(text)) {
            return;
        }
        let length = (text.len() as u32).to_le_bytes();
        match self.style.protocol {
            0 => {
                let escape = |c: char| match u8::try_from(c) {
                    Ok(byte) if !b"\\\n".contains(&byte) => vec![byte],
                    _ if c > '\u{ffff}' => format!("\\U{:08x}", c as u32).into_bytes(),
                    _ => format!("\\u{:04x}", c as u32).into_bytes(),
                };
                self.put(b"V", &text.chars().flat_map(escape).chain([b'\n']).collect::<Vec<_>>());
            }
            4.. if text.len() < 256 => self.put(&[0x8c, length[0]], text.as_bytes()),
            _ => self.put(b"X", &[&length, text.as_bytes()].concat()),
        }
        self.remember(Object::Text(text));
    }

    /// Refers to the object, if it has been written before.
    fn recall(&mut self, object: Object<'a>) -> bool {
        let key = self.memo.iter().position(|known| *known == object);
        key.inspect(|&key| self.memo_key(*b"ghj", key)).is_some()
    }

    fn remember(&mut self, object: Object<'a>) {
        if !self.style.has_memo {
            return;
        }
        match self.style.protocol {
            4.. => self.out.push(0x94),
            _ => self.memo_key(*b"pqr", self.memo.len()),
        }
        self.memo.push(object);
    }

    fn memo_key(&mut self, [text, short, long]: [u8; 3], key: usize) {
        match (self.style.protocol, u8::try_from(key)) {
            (0, _) => self.line(format!("{}{key}", char::from(text))),
            (_, Ok(key)) => self.put(&[short], &[key]),
            _ => self.put(&[long], &(key as u32).to_le_bytes()),
        }
    }

    fn line(&mut self, line: String) {
        self.put(line.as_bytes(), b"\n");
    }

    fn put(&mut self, head: &[u8], tail: &[u8]) {
        self.out.extend(head.iter().chain(tail));
    }
}
