//! Running other programs.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{iter, thread};

use crate::summary::{Outcome, Stop};

/// A command from words separated by spaces. Pass paths with [`Command::arg`].
pub fn command(words: &str) -> Command {
    let mut words = words.split_whitespace();
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words).stdin(Stdio::null());
    command
}

pub trait Run {
    /// Prints the command, then runs it with its output shown.
    fn run(&mut self) -> Outcome;

    /// Like [`run`](Self::run), and ends it if it takes longer than `limit`.
    fn run_within(&mut self, limit: Duration) -> Outcome;

    /// Like [`run`](Self::run), and gives what it wrote to standard output and to standard error.
    fn run_and_keep(&mut self) -> Outcome<(String, String)>;

    /// Runs it silently, for its standard output.
    fn read(&mut self) -> Outcome<String>;

    /// Whether it exists and succeeds.
    fn works(&mut self) -> bool {
        self.read().is_ok()
    }
}

impl Run for Command {
    fn run(&mut self) -> Outcome {
        println!("$ {}", spelled(self));
        match self.status() {
            Ok(status) if status.success() => Ok(()),
            Ok(status) => Err(failure(self, status)),
            Err(error) => Err(failure(self, error)),
        }
    }

    fn run_within(&mut self, limit: Duration) -> Outcome {
        println!("$ {}", spelled(self));
        let (mut child, start) =
            (self.spawn().map_err(|error| failure(self, error))?, Instant::now());
        while start.elapsed() < limit {
            match child.try_wait()? {
                Some(status) if status.success() => return Ok(()),
                Some(status) => return Err(failure(self, status)),
                None => thread::sleep(Duration::from_millis(20)),
            }
        }
        child.kill()?;
        child.wait()?;
        Err(failure(self, format!("it was still running after {limit:?}")))
    }

    fn run_and_keep(&mut self) -> Outcome<(String, String)> {
        println!("$ {}", spelled(self));
        let output = self.output().map_err(|error| failure(self, error))?;
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let (printed, errors) = (text(&output.stdout), text(&output.stderr));
        print!("{printed}");
        eprint!("{errors}");
        if !output.status.success() {
            return Err(failure(self, output.status));
        }
        Ok((printed, errors))
    }

    fn read(&mut self) -> Outcome<String> {
        let output = self.output().map_err(|error| failure(self, error))?;
        if !output.status.success() {
            return Err(failure(self, String::from_utf8_lossy(&output.stderr).trim()));
        }
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }
}

fn failure(command: &Command, cause: impl std::fmt::Display) -> Stop {
    Stop::Failed(format!("`{}` failed: {cause}", spelled(command)))
}

/// The command as it would be typed, so that it can be run again alone.
fn spelled(command: &Command) -> String {
    let variables = command
        .get_envs()
        .filter(|&(name, _)| name != "PATH")
        .filter_map(|(name, value)| Some(format!("{}={:?}", name.display(), value?)));
    let words = iter::once(command.get_program()).chain(command.get_args());
    let words = words.map(|word| word.display().to_string());
    variables.chain(words).collect::<Vec<_>>().join(" ")
}
