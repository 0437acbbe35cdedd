//! Expectations that stop a check with a message and a line, and never panic.

use std::fmt::{Debug, Display};
use std::panic::Location;

use hetmem::{Error, Hold, Intent, Sharing, Span};

/// Why a check ended early.
#[derive(Debug)]
pub enum Stop {
    Failed(String),
    Skipped(&'static str),
}

pub type Outcome<T = ()> = Result<T, Stop>;

impl Stop {
    #[track_caller]
    pub fn here(message: impl Display) -> Self {
        let at = Location::caller();
        Self::Failed(format!("{message} ({}:{})", at.file(), at.line()))
    }
}

impl From<Error> for Stop {
    #[track_caller]
    fn from(error: Error) -> Self {
        Self::here(error)
    }
}

/// Names the case in the message of a failure.
pub fn case(name: impl Debug, body: impl FnOnce() -> Outcome) -> Outcome {
    body().map_err(|stop| match stop {
        Stop::Failed(message) => Stop::Failed(format!("{name:?}: {message}")),
        skipped => skipped,
    })
}

macro_rules! ensure {
    ($condition:expr) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::expect::Stop::here(concat!("expected ", stringify!($condition))));
        }
    };
}

/// Expects a call to fail with an error that matches the pattern.
macro_rules! refused {
    ($call:expr, $error:pat) => {
        match $call.map(drop) {
            Err($error) => {}
            other => {
                let message = format!("expected {}, found {other:?}", stringify!($error));
                return Err($crate::expect::Stop::here(message));
            }
        }
    };
}
pub(crate) use {ensure, refused};

#[track_caller]
pub fn equal<T: PartialEq + Debug>(found: T, expected: T) -> Outcome {
    if found == expected {
        return Ok(());
    }
    Err(Stop::here(format!("expected {expected:?}, found {found:?}")))
}

#[track_caller]
pub fn same_bytes(found: &[u8], expected: &[u8]) -> Outcome {
    equal(found.len(), expected.len())?;
    match found.iter().zip(expected).position(|(a, b)| a != b) {
        None => Ok(()),
        Some(at) => {
            Err(Stop::here(format!("byte {at} is {:#04x}, not {:#04x}", found[at], expected[at])))
        }
    }
}

/// Expects these contents, through a host slice where the buffer has them.
#[track_caller]
pub fn holds(span: &Span<u8, impl Hold>, expected: &[u8]) -> Outcome {
    if span.info()?.intent == Intent::DeviceOnly {
        same_bytes(&span.to_vec()?, expected)
    } else {
        same_bytes(&span.read(..)?, expected)
    }
}

/// Expects a mirrored buffer to have moved this many bytes in its life, and any other none.
#[track_caller]
pub fn moved(span: &Span<u8, impl Hold>, to_device: usize, to_host: usize) -> Outcome {
    let info = span.info()?;
    let found = (info.transfers.bytes_to_device, info.transfers.bytes_to_host);
    let expected = match info.sharing {
        Sharing::Mirrored => (to_device as u64, to_host as u64),
        _ => (0, 0),
    };
    if found == expected {
        return Ok(());
    }
    Err(Stop::here(format!(
        "the bytes moved to the device and to the host are {found:?}, not {expected:?}"
    )))
}
