//! Records one frame of a program, plans its buffers, and then runs from the plan.
//!
//! ```text
//! cargo run --example planned
//! ```
//!
//! It prints the table as Rust. Firmware would paste that in, or have `hetmem plan` write it from a
//! trace; here it is built at run time, so that one program can go the whole way.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::{Arc, mpsc};

use hetmem::plan::{Arena, Block, Entry, Plan, Planner, Table};
use hetmem::sim::{Profile, Sim};
use hetmem::trace::{Event, Kind, Role};
use hetmem::{Buffer, Config, Memory, Queue};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const KIB: usize = 1 << 10;

/// The layers of a small network: each has a name, and this many bytes of output.
const LAYERS: [(&str, usize); 6] = [
    ("image", 48 * KIB),
    ("stem", 64 * KIB),
    ("expand", 96 * KIB),
    ("project", 32 * KIB),
    ("upsample", 128 * KIB),
    ("mask", 16 * KIB),
];

struct Device {
    sim: Sim,
    memory: Memory,
    queue: Queue,
}

impl Device {
    /// A device with cached RAM of this size, in one piece.
    fn with_ram(bytes: u64) -> Result<Self> {
        let sim = Sim::new(Profile::Noncoherent, 1);
        let config = Config::new().budget(bytes).region_size(bytes);
        let memory = Memory::with_config(sim.clone(), config);
        Ok(Self { sim, queue: memory.queue()?, memory })
    }

    /// Runs one frame. It does not care where `alloc` finds its buffers.
    fn frame(
        &self,
        pixel: u8,
        mut alloc: impl FnMut(usize) -> hetmem::Result<Buffer<u8>>,
    ) -> hetmem::Result<u8> {
        let mut named = |(name, len)| alloc(len).inspect(|buffer| buffer.label(name));
        let mut input = named(LAYERS[0])?;
        input.write(..)?.fill(pixel);
        for &layer in &LAYERS[1..] {
            let mut output = named(layer)?;
            self.sim.launch(
                &[&input.device(.., &self.queue)?, &output.device_overwrite(.., &self.queue)?],
                |args| {
                    let brightest = args.input::<u8>(0).iter().copied().max().unwrap_or(0);
                    args.output::<u8>(1).fill(brightest + 1);
                },
            )?;
            input = output;
        }
        Ok(input.read(..)?[0])
    }
}

/// The lifetimes of one frame's buffers, in the order of their allocation.
fn record() -> Result<Vec<Block>> {
    let (device, (sender, events)) = (Device::with_ram(1 << 20)?, mpsc::channel());
    device.memory.start_recording(Arc::new(move |event: &Event| _ = sender.send(*event)))?;
    device.frame(0, |len| device.memory.alloc(len))?;
    device.memory.stop_recording();

    let mut blocks = BTreeMap::new();
    for Event { sequence, kind, .. } in events {
        match kind {
            Kind::Alloc { buffer, size, align, role: Role::User, .. } => {
                blocks.insert(buffer, Block::new(sequence..u64::MAX, size).aligned(align));
            }
            Kind::Free { buffer, .. } => {
                blocks.entry(buffer).and_modify(|block| block.lifetime.end = sequence);
            }
            _ => {}
        }
    }
    Ok(blocks.into_values().collect())
}

/// What the constant that `Plan::to_rust` writes evaluates to.
fn table(blocks: &[Block], plan: &Plan) -> Table<{ LAYERS.len() }> {
    let align = blocks.iter().map(|block| block.align).max().unwrap_or_default();
    let entries = std::array::from_fn(|at| Entry::new(plan.offsets()[at], blocks[at].size));
    Table::new(plan.arena_bytes(), align.bytes(), entries)
}

/// The results of some frames, on a device that has not one byte more than the plan needs.
fn run<const N: usize>(table: &Table<N>) -> Result<Vec<u8>> {
    let device = Device::with_ram(table.arena_bytes())?;
    let mut arena = Arena::new(&device.memory, table)?;
    let results = (0..4).map(|pixel| device.frame(10 * pixel, |len| arena.alloc(len)));
    let results = results.collect::<hetmem::Result<_>>()?;
    assert_eq!(device.sim.misuses(), []);
    Ok(results)
}

fn main() -> Result<()> {
    let blocks = record()?;
    let plan = Planner::new().plan(&blocks)?;
    println!("{}", plan.to_rust(|block| LAYERS[block].0));
    let apart: u64 = blocks.iter().map(|block| block.size).sum();
    println!(
        "{apart} B of buffers fit in {} B; optimal: {}",
        plan.arena_bytes(),
        plan.is_optimal()
    );
    println!("four frames from the plan gave {:?}", run(&table(&blocks, &plan))?);
    Ok(())
}

#[test]
fn frames_run_in_the_bytes_of_the_two_largest_neighbouring_layers() -> Result<()> {
    let blocks = record()?;
    let plan = Planner::new().plan(&blocks)?;
    assert_eq!((plan.arena_bytes(), plan.is_optimal()), (160 << 10, true));
    assert_eq!(run(&table(&blocks, &plan))?, [5, 15, 25, 35]);
    Ok(())
}
