//! Short strings that need no heap, and their escaped form.

use core::fmt;

use super::field::{Field, Value};

macro_rules! texts {
    ($($(#[$doc:meta])* $name:ident $bytes:literal)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        pub struct $name(Text<$bytes>);

        impl $name {
            pub(crate) fn new(text: &str) -> Self {
                Self(Text::new(text))
            }

            /// The string.
            ///
            /// **Cost:** never blocks; constant time.
            pub fn as_str(&self) -> &str {
                self.0.as_str()
            }
        }

        impl Field for $name {
            fn value(&self) -> Value<'_> {
                Value::Text(self.as_str())
            }

            fn parse(word: &str) -> Option<Self> {
                Text::unescape(word).map(Self)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(self.as_str(), f)
            }
        }
    )*};
}

texts! {
    /// A buffer's label or a device's name: as many of its first characters as fit in 62 bytes.
    Label 62
    /// A heap's name: as many of its first characters as fit in 23 bytes.
    Name 23
}

impl Label {
    pub(crate) fn from_display(value: &dyn fmt::Display) -> Self {
        Self(Text::from_display(value))
    }
}

/// The start of a string: as many whole characters as fit in `N` bytes, which is at most 255.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Text<const N: usize> {
    bytes: [u8; N],
    len: u8,
}

impl<const N: usize> Text<N> {
    /// As much of `text` as fits.
    fn new(text: &str) -> Self {
        const { assert!(N <= u8::MAX as usize) };
        let len = text.floor_char_boundary(N);
        let mut bytes = [0; N];
        bytes.iter_mut().zip(text.bytes().take(len)).for_each(|(to, from)| *to = from);
        Self { bytes, len: len as u8 }
    }

    fn as_str(&self) -> &str {
        str::from_utf8(&self.bytes[..usize::from(self.len)]).unwrap_or_default()
    }

    /// As much as fits of what `value` displays as.
    fn from_display(value: &dyn fmt::Display) -> Self {
        struct Start<const N: usize>(heapless::String<N>);
        impl<const N: usize> fmt::Write for Start<N> {
            fn write_str(&mut self, text: &str) -> fmt::Result {
                text.chars().try_for_each(|next| self.0.push(next)).map_err(|_| fmt::Error)
            }
        }
        let mut start = Start::<N>(heapless::String::new());
        _ = fmt::write(&mut start, format_args!("{value}"));
        Self::new(&start.0)
    }

    /// Undoes [`escape`]. The bytes that are kept must be UTF-8.
    fn unescape(escaped: &str) -> Option<Self> {
        let (mut bytes, mut len, mut cut) = ([0; N], 0, false);
        let mut rest = escaped.bytes();
        while let Some(mut byte) = rest.next() {
            if byte == b'%' {
                let mut digit = || char::from(rest.next()?).to_digit(16);
                byte = (digit()? << 4 | digit()?) as u8;
            }
            match bytes.get_mut(len) {
                Some(slot) => (*slot, len) = (byte, len + 1),
                None => cut = true,
            }
        }
        let whole = match str::from_utf8(&bytes[..len]) {
            Ok(_) => len,
            Err(error) if cut && error.error_len().is_none() => error.valid_up_to(),
            Err(_) => return None,
        };
        str::from_utf8(&bytes[..whole]).ok().map(Self::new)
    }
}

/// Gives `put` the pieces of `text` as one word, with `%XX` for each byte that a line gives a
/// meaning to, or that is not visible ASCII.
pub(super) fn escape(mut text: &str, mut put: impl FnMut(&str) -> fmt::Result) -> fmt::Result {
    let special = |c: char| !c.is_ascii_graphic() || matches!(c, '%' | ';' | '=' | '@');
    while let Some((at, found)) = text.match_indices(special).next() {
        put(&text[..at])?;
        for byte in found.bytes() {
            let digit = |value: u8| b"0123456789ABCDEF"[usize::from(value)];
            put(str::from_utf8(&[b'%', digit(byte >> 4), digit(byte & 15)]).unwrap_or_default())?;
        }
        text = &text[at + found.len()..];
    }
    put(text)
}
