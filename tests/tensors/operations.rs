//! The page of operations names only tests that exist. Here too are those that fit nowhere else.

use std::fs;
use std::io::Write;
use std::path::Path;

use hetmem::cpu::Cpu;
use hetmem::sim::{Profile, Sim};
use hetmem::{Config, Memory, Result};

fn read(path: &str) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// A test is a check of the suite, `group::name`, or a link whose text is a function in its target.
fn exists(test: &str) -> bool {
    let name = test.split('`').nth(1).unwrap_or_default();
    match test.split_once("](../../") {
        Some((_, path)) => read(path.trim_end_matches(')')).contains(&format!("fn {name}(")),
        None => read("tests/suite/src/checks/mod.rs").contains(&format!(" {name}: ")),
    }
}

#[test]
fn every_operation_names_tests_that_exist() {
    let page = read("docs/reference/operations.md");
    let rows = page.lines().filter(|line| line.starts_with("| ") && !line.starts_with("| Ability"));
    let tests = rows.flat_map(|row| row.rsplit('|').nth(1).unwrap().trim().split(", "));
    let tests = Vec::from_iter(tests);
    assert!(tests.len() > 50);
    assert_eq!(Vec::from_iter(tests.into_iter().filter(|test| !exists(test))), [""; 0]);
}

#[test]
fn a_budget_of_nothing_is_not_utilized() {
    let stats = Memory::with_config(Cpu::new(), Config::new().budget(0)).stats();
    assert_eq!((stats.device.utilization(), stats.under_pressure()), (0.0, false));
}

#[test]
fn the_summary_and_slicing_allocate_nothing() -> Result<()> {
    let memory = Memory::new(Cpu::new());
    let mut tensor = memory.tensor::<u8>([2; 8])?;
    let (mut line, mut out) = ([0; 100], [0; 64]);
    let heap = allocation_counter::measure(|| {
        write!(&mut line[..], "{}", memory.stats()).unwrap();
        let mut slice = tensor.slice_mut((.., 1, .., .., .., .., 0..1, ..)).unwrap();
        slice.fill(7).wait().unwrap();
        slice.copy_to_slice(&mut out).wait().unwrap();
    });
    assert_eq!(heap.count_total, 0);
    assert!(line.starts_with(b"total ") && out == [7; 64]);
    Ok(())
}

#[test]
fn a_buffer_is_dirty_while_a_side_that_used_it_is_behind() -> Result<()> {
    let mut buffer = Memory::new(Sim::new(Profile::Discrete, 1)).alloc::<u8>(9)?;
    buffer.write(..)?.fill(1);
    assert!(!buffer.info()?.state.is_dirty());
    buffer.synchronize().wait()?;
    buffer.set(0, 2)?;
    assert!(buffer.info()?.state.is_dirty());
    buffer.synchronize().wait()?;
    assert!(!buffer.info()?.state.is_dirty());
    Ok(())
}
