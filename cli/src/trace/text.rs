//! Bytes to text, whatever the encoding and line ends.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::Flaw;

pub(super) struct Text {
    /// Its lines end in `\n`.
    pub contents: String,
    /// A NUL, or bytes that are not valid. A console's log may have them, but no table does.
    damage: Option<Flaw>,
}

impl Text {
    pub fn decode(bytes: &[u8]) -> Result<Self, Flaw> {
        if let Some(kind) = binary_format(bytes) {
            return Err(Flaw::whole(format!("this is {kind}, not a trace")));
        }
        let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or_else(|| (sniff(bytes), 0));
        Ok(Self::new(encoding, &bytes[mark..]))
    }

    pub fn new(encoding: &'static Encoding, bytes: &[u8]) -> Self {
        let (mut text, malformed) = encoding.decode_without_bom_handling(bytes);
        if text.contains('\r') {
            text = text.replace("\r\n", "\n").replace('\r', "\n").into();
        }
        let flaw = |at: usize, cause: String| Flaw::at(1 + text[..at].matches('\n').count(), cause);
        let nul = text.find('\0').map(|at| {
            flaw(at, "a NUL byte: the file is damaged, or is not text in UTF-8 or UTF-16".into())
        });
        let invalid = text.find(char::REPLACEMENT_CHARACTER).filter(|_| malformed);
        let invalid =
            invalid.map(|at| flaw(at, format!("bytes that are not valid {}", encoding.name())));
        // Tools add a second byte-order mark, and DOS ones an end-of-file mark.
        let contents = text.trim_matches(['\u{feff}', '\u{1a}']).to_owned();
        Self { contents, damage: nul.or(invalid) }
    }

    pub fn undamaged(self) -> Result<String, Flaw> {
        self.damage.map_or(Ok(self.contents), Err)
    }
}

fn binary_format(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x1f, 0x8b, ..] => Some("a gzip file inside a gzip file"),
        [b'P', b'K', 3, 4, ..] => Some("a zip archive or a workbook"),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => Some("an Office document"),
        _ => None,
    }
}

/// The encoding of a file without a byte-order mark.
fn sniff(bytes: &[u8]) -> &'static Encoding {
    // A trace is mostly ASCII, which in UTF-16 makes every other byte zero.
    let zeros = |first| {
        let half = bytes.iter().skip(first).step_by(2);
        half.filter(|&&byte| byte == 0).count()
    };
    let (even, odd) = (zeros(0), zeros(1));
    if even.abs_diff(odd) > bytes.len() / 8 {
        if odd > even { UTF_16LE } else { UTF_16BE }
    } else if str::from_utf8(bytes).is_ok() {
        UTF_8
    } else {
        // Every byte is valid here, and digits and separators are the same in all such encodings.
        WINDOWS_1252
    }
}
