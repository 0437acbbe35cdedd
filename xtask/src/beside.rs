//! Running the steps for other targets beside the host's.
//!
//! Most steps keep only one core busy. These go in other processes, with another build folder so
//! that the host's do not wait for cargo's lock. Their output is shown when they have ended.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::{env, io};

use crate::summary::{Outcome, ensure};
use crate::workspace::Workspace;

pub struct Beside {
    child: Child,
    log: PathBuf,
}

impl Beside {
    /// Starts the steps with these names, writing to `log`. All that they need must be installed.
    pub fn start<'a>(
        workspace: &Workspace,
        log: &str,
        names: impl Iterator<Item = &'a str>,
    ) -> Outcome<Self> {
        let folder = workspace.target.join("cross");
        fs::create_dir_all(&folder)?;
        let log = folder.join(log);
        let file = File::create(&log)?;
        let child = Command::new(env::current_exe()?)
            .arg("test")
            .args(names)
            .env("CARGO_TARGET_DIR", folder)
            .env(Workspace::HOST_TARGET, &workspace.target)
            .stdin(Stdio::null())
            .stdout(file.try_clone()?)
            .stderr(file)
            .spawn()?;
        Ok(Self { child, log })
    }

    pub fn finish(mut self) -> Outcome {
        let status = self.child.wait()?;
        io::copy(&mut File::open(&self.log)?, &mut io::stdout())?;
        ensure(status.success(), "see their summary above")
    }
}
