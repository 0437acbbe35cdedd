//! Allocation traces: blocks with known lifetimes, and the order of their allocations and frees.
//!
//! ```
//! use hetmem_cli::trace::{Event, Trace};
//!
//! let trace = Trace::parse("example", b"id,lower,upper,size\na,0,2,100\nb,2,3,60\n")?;
//! assert_eq!(trace.peak_bytes(), 100);
//! assert_eq!(
//!     trace.events(),
//!     [Event::Alloc(0), Event::Free(0), Event::Alloc(1), Event::Free(1)]
//! );
//! # Ok::<(), hetmem_cli::trace::Error>(())
//! ```

mod header;
mod lifetimes;
mod number;
mod placements;
mod text;

use std::io::{self, Read};
use std::path::Path;
use std::{fmt, fs};

/// One allocation, which lives from `lower` up to but not including `upper`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    /// Its name, which is unique in the trace.
    pub id: String,
    /// When it is allocated. The type holds both signed and unsigned 64-bit clocks.
    pub lower: i128,
    /// When it is freed; never before `lower`.
    pub upper: i128,
    /// The bytes requested.
    pub size: u64,
    /// The line on which it starts, counted from 1.
    pub line: usize,
    /// Its cells in the file's other columns.
    extras: Vec<String>,
}

impl Block {
    /// Whether it needs no memory, having no bytes or no lifetime.
    pub fn is_empty(&self) -> bool {
        self.size == 0 || self.lower == self.upper
    }
}

/// A step of a trace, with an index into [`Trace::blocks`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// The block is allocated.
    Alloc(usize),
    /// The block is freed.
    Free(usize),
}

/// A trace that has been read and checked.
#[derive(Clone, Debug)]
pub struct Trace {
    name: String,
    extra_columns: Vec<String>,
    blocks: Vec<Block>,
    events: Vec<Event>,
    peak_bytes: u64,
    peak_blocks: usize,
}

impl Trace {
    /// Reads the file at `path`, or standard input if that is `-`.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let (name, bytes) = if path.as_os_str() == "-" {
            let mut bytes = Vec::new();
            let read = io::stdin().read_to_end(&mut bytes);
            ("<stdin>".to_owned(), read.map(|_| bytes))
        } else {
            (path.display().to_string(), fs::read(path))
        };
        match bytes {
            Ok(bytes) => Self::parse(&name, &bytes),
            Err(error) => Err(Flaw::whole(format!("cannot read it: {error}")).in_file(&name)),
        }
    }

    /// Parses the contents of a file that errors will call `name`.
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self, Error> {
        text::decode(bytes)
            .and_then(|text| lifetimes::parse(&text))
            .and_then(|(extra_columns, blocks)| Self::new(name, extra_columns, blocks))
            .map_err(|flaw| flaw.in_file(name))
    }

    fn new(name: &str, extra_columns: Vec<String>, blocks: Vec<Block>) -> Result<Self, Flaw> {
        let events = ordered_events(&blocks);
        let (mut live_bytes, mut peak_bytes) = (0u64, 0);
        let (mut live_blocks, mut peak_blocks) = (0, 0);
        for &event in &events {
            match event {
                Event::Alloc(index) => {
                    let Block { size, line, .. } = blocks[index];
                    live_bytes = live_bytes.checked_add(size).ok_or_else(|| {
                        Flaw::at(line, "with this block, the live bytes overflow 64 bits")
                    })?;
                    live_blocks += 1;
                    peak_bytes = peak_bytes.max(live_bytes);
                    peak_blocks = peak_blocks.max(live_blocks);
                }
                Event::Free(index) => {
                    live_bytes -= blocks[index].size;
                    live_blocks -= 1;
                }
            }
        }
        Ok(Self { name: name.to_owned(), extra_columns, blocks, events, peak_bytes, peak_blocks })
    }

    /// What messages call the file.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Every block, in file order.
    pub fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    /// The allocation and free of every block that is not [empty](Block::is_empty), in time order.
    ///
    /// At equal times frees come first; other ties go in file order.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// The most bytes live at once, as requested.
    pub fn peak_bytes(&self) -> u64 {
        self.peak_bytes
    }

    /// The most blocks that hold memory at once.
    pub fn peak_blocks(&self) -> usize {
        self.peak_blocks
    }
}

fn ordered_events(blocks: &[Block]) -> Vec<Event> {
    let mut events: Vec<Event> = (0..blocks.len())
        .filter(|&index| !blocks[index].is_empty())
        .flat_map(|index| [Event::Alloc(index), Event::Free(index)])
        .collect();
    events.sort_by_key(|&event| match event {
        Event::Free(index) => (blocks[index].upper, 0),
        Event::Alloc(index) => (blocks[index].lower, 1),
    });
    events
}

/// Why a trace could not be read. It prints as `file:line: cause`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// The file's name.
    pub file: String,
    /// The line, counted from 1, unless the whole file is at fault.
    pub line: Option<usize>,
    /// What is wrong.
    pub cause: String,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}: {}", self.file, self.cause),
            None => write!(f, "{}: {}", self.file, self.cause),
        }
    }
}

impl std::error::Error for Error {}

/// An [`Error`] that does not know its file yet.
struct Flaw {
    line: Option<usize>,
    cause: String,
}

impl Flaw {
    fn at(line: usize, cause: impl Into<String>) -> Self {
        Self { line: Some(line), cause: cause.into() }
    }

    fn whole(cause: String) -> Self {
        Self { line: None, cause }
    }

    fn in_file(self, file: &str) -> Error {
        Error { file: file.to_owned(), line: self.line, cause: self.cause }
    }
}

/// A user's text for a message: in quotes, with control characters escaped, and cut short.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
