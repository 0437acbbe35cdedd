//! Counts hetmem's worst cases in instructions on RV32, beside rlsf's.
//!
//! ```text
//! cargo run --release --target riscv32imac-unknown-none-elf -p instructions
//! ```
//!
//! It exits with 0 unless a result is wrong, or one of hetmem's worst cases grows with the number
//! of live blocks. A missed target is only printed.
#![no_std]
#![no_main]

mod adversary;
mod allocators;
mod machine;
mod masked;

use hetmem::{Pool, Slot};
use semihosting::{print, println, process::exit};

use adversary::{OVER_ALIGNED, Worst, attack};
use allocators::{Hetmem, Rlsf};
use masked::{Masked, Memory};

const MOST_LIVE: usize = 10_000;
const LIVE: [usize; 4] = [10, 100, 1_000, MOST_LIVE];

/// A worst case for each of [`LIVE`].
type Row = [u32; LIVE.len()];
/// A kind of call, and where its count is.
type Call<T> = (&'static str, fn(T) -> u32);

extern "C" fn main() -> ! {
    let flat = report_pool() & report_masked();
    report_metadata();
    exit(i32::from(!flat))
}

fn report_pool() -> bool {
    let calls: [Call<Worst>; _] = [
        ("allocate", |worst| worst.allocate),
        ("allocate, aligned", |worst| worst.allocate_aligned),
        ("refuse", |worst| worst.refuse),
        ("refuse, aligned", |worst| worst.refuse_aligned),
        ("free", |worst| worst.free),
    ];
    let (ours, theirs) = (LIVE.map(attack::<Hetmem>), LIVE.map(attack::<Rlsf>));
    println!("Worst-case instructions (aligned: to {OVER_ALIGNED} B)");
    print_row("live blocks", LIVE.map(|live| live as u32));
    println!();
    let mut flat = true;
    for (name, count) in calls {
        let (ours, theirs) = (ours.map(count), theirs.map(count));
        flat &= print_flatness(name, ours);
        print_row("  rlsf", theirs);
        println!("  no more than rlsf: {}", verdict(ours.iter().max() <= theirs.iter().max()));
    }
    flat
}

fn report_masked() -> bool {
    let calls: [Call<Masked>; _] = [
        ("allocate", |worst| worst.allocate),
        ("guard", |worst| worst.guard),
        ("signal", |worst| worst.signal),
        ("free", |worst| worst.free),
        ("reclaim", |worst| worst.reclaim),
        ("refuse", |worst| worst.refuse),
    ];
    let first = masked::first_allocation().unwrap();
    let worst = LIVE.map(|live| masked::exercise(live).unwrap());
    println!("\nMost instructions with interrupts masked");
    print_row("live buffers", LIVE.map(|live| live as u32));
    println!();
    let flat = calls.map(|(name, count)| print_flatness(name, worst.map(count)));
    println!("the first allocation, with tables for {MOST_LIVE} buffers: {first}");
    !flat.contains(&false)
}

fn report_metadata() {
    let (slot, pool) = (size_of::<Slot>(), size_of::<Pool<'_>>());
    let buffer = size_of::<Memory<9>>() - size_of::<Memory<8>>();
    println!("\nMetadata in bytes");
    println!("{:20}{slot:8}  at most 32: {}", "a slot", verdict(slot <= 32));
    println!("{:20}{pool:8}  under 1024: {}", "a pool's fixed part", verdict(pool < 1024));
    println!("{:20}{:8}  and two slots", "a buffer's record", buffer - 2 * slot);
    println!("{:20}{:8}", "a manager of 8", size_of::<Memory<8>>());
}

/// Prints a row, and says whether it is flat: a hundred times the blocks cost at most a tenth more.
/// That much is chance, in which branches the worst call happens to combine.
fn print_flatness(name: &str, row @ [a, b, c, d]: Row) -> bool {
    let (few, many) = (a.max(b), c.max(d));
    let flat = many <= few + few / 10;
    print_row(name, row);
    println!("  flat: {}", verdict(flat));
    flat
}

fn print_row(name: &str, row: Row) {
    print!("{name:20}");
    row.iter().for_each(|count| print!("{count:8}"));
}

fn verdict(met: bool) -> &'static str {
    if met { "met" } else { "MISSED" }
}
