//! What a subcommand found, as text or JSON, and the exit status.

use std::io::{self, Write};
use std::process::ExitCode;

use serde_json::{Map, Value};

use crate::trace;

pub type Outcome = Result<Report, Failure>;

/// Results, as lines for people and as fields for programs.
#[derive(Default)]
pub struct Report {
    text: String,
    /// How many bytes of the text have been printed already.
    shown: usize,
    fields: Map<String, Value>,
    text_to_stderr: bool,
}

impl Report {
    /// Adds a labelled line to the text.
    pub fn line(&mut self, label: &str, value: impl std::fmt::Display) {
        self.text += &format!("{label:<12} {value}\n");
    }

    /// Adds an empty line, unless the text has none yet.
    pub fn paragraph(&mut self) {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
    }

    /// Adds a field to the JSON object.
    pub fn field(&mut self, key: &str, value: impl Into<Value>) {
        self.fields.insert(key.to_owned(), value.into());
    }

    /// Prints the text so far, so that a run that hangs or crashes shows how far it got. Beside
    /// JSON it goes to standard error. Text that cannot be printed is kept, for `finish` to say why.
    pub fn show_progress(&mut self, json: bool) {
        let mut out: Box<dyn Write> =
            if json { Box::new(io::stderr()) } else { Box::new(io::stdout()) };
        if out.write_all(&self.text.as_bytes()[self.shown..]).is_ok() {
            self.shown = self.text.len();
        }
    }

    /// Keeps the text off standard output, which carries a file.
    pub fn leave_stdout_alone(&mut self) {
        self.text_to_stderr = true;
    }

    /// Exit status 1: something does not fit, or a check failed. The report is still printed.
    pub fn fail(self, message: impl Into<String>) -> Failure {
        Failure { status: 1, message: message.into(), report: self }
    }
}

pub struct Failure {
    status: u8,
    message: String,
    report: Report,
}

impl Failure {
    /// Exit status 2: bad usage or bad input.
    pub fn bad_usage(message: impl Into<String>) -> Self {
        Self { status: 2, message: message.into(), report: Report::default() }
    }
}

impl From<trace::Error> for Failure {
    fn from(error: trace::Error) -> Self {
        let mut failure = Self::bad_usage(error.to_string());
        failure.report.field("file", error.file);
        failure.report.field("line", error.line);
        failure.report.field("byte", error.byte);
        failure
    }
}

/// Prints the outcome and gives its exit status.
pub fn finish(outcome: Outcome, json: bool) -> ExitCode {
    let (mut report, mut status, error) = match outcome {
        Ok(report) => (report, 0, None),
        Err(failure) => (failure.report, failure.status, Some(failure.message)),
    };
    report.field("ok", error.is_none());
    if let Some(message) = &error {
        report.field("error", message.as_str());
    }
    let printed = if json {
        writeln!(io::stdout(), "{}", Value::Object(report.fields))
    } else if report.text_to_stderr {
        io::stderr().write_all(report.text.as_bytes())
    } else {
        io::stdout().write_all(&report.text.as_bytes()[report.shown..])
    };
    if let Some(message) = error {
        complain(&message);
    }
    if let Err(error) = unless_reader_left(printed) {
        complain(&format!("cannot print the result: {error}"));
        status = 2;
    }
    ExitCode::from(status)
}

/// A closed pipe only means that its reader, such as `head`, has seen enough.
pub fn unless_reader_left(written: io::Result<()>) -> io::Result<()> {
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

fn complain(message: &str) {
    // If standard error is closed too, only the exit status is left to say it.
    let _ = writeln!(io::stderr(), "error: {message}");
}
