//! `cargo xtask test`: sets up what is missing, then runs every check.

mod cross;
mod firmware;
mod oclgrind;
mod process;
mod qemu;
mod setup;
mod steps;
mod summary;
mod workspace;

use std::env;
use std::process::ExitCode;

use summary::Summary;
use workspace::Workspace;

const USAGE: &str = "\
Usage: cargo xtask test [WORD]...
       cargo xtask firmware

Sets up what is missing, then runs every step, or those whose name holds a WORD.
`firmware` runs just the steps that build firmware and run it under QEMU.
A step that cannot be set up is skipped; with CI set, that is a failure.";

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    if arguments.iter().any(|word| word == "--help" || word == "-h") {
        println!("{USAGE}");
        return ExitCode::SUCCESS;
    }
    let result = match arguments.split_first() {
        Some((task, words)) if task == "test" => test(words),
        Some((task, [])) if task == "firmware" => test(&["firmware:".to_owned()]),
        _ => Err(USAGE.to_owned()),
    };
    result.unwrap_or_else(|message| {
        eprintln!("{message}");
        ExitCode::from(2)
    })
}

fn test(words: &[String]) -> Result<ExitCode, String> {
    let workspace = Workspace::load().map_err(|stop| stop.to_string())?;
    let steps = steps::all(&workspace);
    let names: Vec<&str> = steps.iter().map(|step| step.name.as_str()).collect();
    if let Some(word) = words.iter().find(|word| !names.iter().any(|name| name.contains(*word))) {
        return Err(format!("No step matches {word:?}. The steps:\n  {}", names.join("\n  ")));
    }

    let mut summary = Summary::new(env::var_os("CI").is_some_and(|value| !value.is_empty()));
    for step in &steps {
        if words.is_empty() || words.iter().any(|word| step.name.contains(word)) {
            summary.run(&step.name, || (step.run)(&workspace));
        }
    }
    println!("\n{summary}");
    Ok(if summary.succeeded() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
