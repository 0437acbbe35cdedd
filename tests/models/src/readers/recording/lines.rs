//! Events as lines, by the core's writer and by one that follows only the manual.

use std::fmt::Debug;

use hetmem_core::trace::{Event, Maintenance, Reason, Role};
use hetmem_core::{Align, Side};

use crate::Dice;

/// An event, with the words for it.
pub struct Said {
    /// The debug form of its kind, which only the core can construct.
    pub kind: String,
    pub name: &'static str,
    pub fields: Vec<(&'static str, Option<String>)>,
}

/// `said!("free" Free { buffer, pending })`, with a variable for each field.
macro_rules! said {
    ($name:literal $variant:ident { $($field:ident),* }) => {
        Said {
            kind: {
                let fields = [$(format!("{}: {:?}", stringify!($field), $field)),*];
                format!("{} {{ {} }}", stringify!($variant), fields.join(", "))
            },
            name: $name,
            fields: vec![$((stringify!($field), $field.word())),*],
        }
    };
}
pub(super) use said;

pub trait Word {
    /// `None` for a field that is left out.
    fn word(&self) -> Option<String>;
}

/// A type whose word is its debug form, in lower case with hyphens.
trait Plain: Debug {}
impl Plain for u64 {}
impl Plain for u16 {}
impl Plain for bool {}
impl Plain for Side {}
impl Plain for Role {}
impl Plain for Reason {}
impl Plain for Maintenance {}

impl<T: Plain> Word for T {
    fn word(&self) -> Option<String> {
        let hyphened = |c: char| c.is_uppercase().then_some('-').into_iter().chain([c]);
        let word: String = format!("{self:?}").chars().flat_map(hyphened).collect();
        Some(word.trim_start_matches('-').to_lowercase())
    }
}

impl Word for Align {
    fn word(&self) -> Option<String> {
        self.bytes().word()
    }
}

impl Word for str {
    fn word(&self) -> Option<String> {
        let escape = |byte: u8| match byte {
            b'a'..=b'z' => char::from(byte).to_string(),
            _ => format!("%{byte:02x}"),
        };
        Some(self.bytes().map(escape).collect())
    }
}

impl Word for String {
    fn word(&self) -> Option<String> {
        self.as_str().word()
    }
}

impl<T: Word> Word for Option<T> {
    fn word(&self) -> Option<String> {
        self.as_ref()?.word()
    }
}

impl Said {
    /// One of the two lines, once both have parsed as the event.
    pub fn line(mut self, sequence: u64, time: Option<u64>, dice: &mut Dice<'_>) -> String {
        self.fields
            .retain(|(key, word)| (*key, word.as_deref()) != ("lead", Some("0")) || dice.one_in(2));
        self.fields.push(("time", time.word()));
        if dice.one_in(2) {
            self.fields.push(("buffers_later", Some("x".into())));
            self.fields.reverse();
        }
        let field = |(key, word): (_, Option<String>)| Some(format!("{key}={} ", word?));
        let fields: String = self.fields.into_iter().filter_map(field).collect();
        let by_the_manual = format!("@hetmem/1 {sequence} {} {fields};", self.name);
        let event = Event::parse(&by_the_manual).unwrap().unwrap();
        assert_eq!((event.sequence, event.time), (sequence, time), "{by_the_manual}");
        assert_eq!(format!("{:?}", event.kind), self.kind, "{by_the_manual}");
        let lines = [event.to_string(), by_the_manual];
        for line in &lines {
            assert!(line.bytes().all(|byte| matches!(byte, b' '..=b'~')), "{line:?}");
            assert_eq!(Event::parse(line), Ok(Some(event)), "{line}");
        }
        lines[dice.below(2)].clone()
    }
}
