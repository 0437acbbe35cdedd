//! Mistakes that the compiler must refuse.
//!
//! In each file of `compile_fail/`, a comment such as `//~ E0505` marks a line that must give that
//! error, and no other line may give any. Only lines and codes are compared, never the wording.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use hetmem::{Buffer, Memory, Queue};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

const _: () = {
    const fn goes_anywhere<T: Send + Sync + 'static>() {}
    goes_anywhere::<Buffer<f32>>();
    goes_anywhere::<Memory>();
    goes_anywhere::<Queue>();
};

/// An error's line and code.
type Errors = BTreeSet<(usize, String)>;

#[test]
#[cfg(not(miri))]
fn each_mistake_gives_its_error_and_no_other() {
    let folder = fs::read_dir(Path::new(ROOT).join("tests/compile_fail")).unwrap();
    let cases: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    assert!(!cases.is_empty());
    let report = check(&cases);
    for case in &cases {
        let name = case.file_name().unwrap().to_str().unwrap();
        let expected = marked(&fs::read_to_string(case).unwrap());
        assert!(!expected.is_empty(), "{name} marks no error");
        assert_eq!(reported(&report, name), expected, "{name}, in:\n{report}");
    }
}

/// Checks each case as a crate of its own, and returns cargo's messages. The cases use hetmem
/// with no features, so that little else is compiled.
fn check(cases: &[PathBuf]) -> String {
    let package = Path::new(env!("CARGO_TARGET_TMPDIR")).join("compile-fail");
    let mut manifest = format!(
        "package = {{ name = 'mistakes', edition = '2024' }}\n\
         dependencies.embedded-dma = '0.2'\n\
         dependencies.hetmem.path = {ROOT:?}\n\
         [workspace]\n"
    );
    for case in cases {
        let name = case.file_stem().unwrap();
        manifest +=
            &format!("[[example]]\nname = {name:?}\npath = {case:?}\ncrate-type = ['lib']\n");
    }
    fs::create_dir_all(&package).unwrap();
    fs::write(package.join("Cargo.toml"), manifest).unwrap();
    fs::copy(Path::new(ROOT).join("Cargo.lock"), package.join("Cargo.lock")).unwrap();
    let output = Command::new(env!("CARGO"))
        .args(["check", "--examples", "--keep-going", "--offline"])
        .args(["--message-format=short", "--color=never", "--target-dir=target"])
        .current_dir(package)
        .output()
        .unwrap();
    String::from_utf8_lossy(&output.stderr).into_owned()
}

fn marked(source: &str) -> Errors {
    let error =
        |(number, line): (usize, &str)| Some((number, line.split_once("//~ ")?.1.to_owned()));
    (1..).zip(source.lines()).filter_map(error).collect()
}

/// Reads messages of the form `path/file:line:column: error[code]: words`.
fn reported(report: &str, file: &str) -> Errors {
    let error = |message: &str| {
        let (position, rest) = message.split_once(": error")?;
        let mut fields = position.rsplitn(3, ':');
        let (line, path) = (fields.nth(1)?, fields.next()?);
        let code = rest.split(':').next()?.trim_matches(['[', ']']);
        Path::new(path).ends_with(file).then_some((line.parse().ok()?, code.to_owned()))
    };
    report.lines().filter_map(error).collect()
}
