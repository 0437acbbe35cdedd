//! A plan as Rust source.

use core::fmt::{Display, Write};
use std::string::{String, ToString};
use std::vec::Vec;

use super::Plan;

impl Plan {
    /// Rust source for a constant `PLAN`, a table with one entry for each block.
    ///
    /// Entries go in the order in which lifetimes start, and equal starts in the order given. An
    /// [empty](super::Block::is_empty) block has size 0. Each entry's comment is the `name` of its
    /// block's index, quoted and escaped.
    ///
    /// A table has one alignment, here the largest of any block. So give every block the same, or
    /// the [`Arena`](crate::plan::Arena) may refuse the table as misaligned. The source
    /// compiles against every later release.
    ///
    /// **Cost:** never blocks; sorts the blocks, and writes a line for each on the heap.
    pub fn to_rust<N: Display>(&self, mut name: impl FnMut(usize) -> N) -> String {
        let mut order: Vec<usize> = (0..self.blocks.len()).collect();
        order.sort_by_key(|&index| self.blocks[index].lifetime.start);
        let align = self.blocks.iter().map(|block| block.align).max().unwrap_or_default();

        let mut entries = String::new();
        for index in order {
            let (block, offset) = (&self.blocks[index], self.offsets[index]);
            let size = if block.is_empty() { 0 } else { block.size };
            let name = name(index).to_string();
            // Writing to a string cannot fail.
            let _ =
                writeln!(entries, "    hetmem::plan::Entry::new({offset}, {size}), // {name:?}");
        }
        std::format!(
            "/// Made by hetmem's planner: each block's offset and size, in allocation order.\n\
             #[rustfmt::skip]\n\
             pub const PLAN: hetmem::plan::Table<{}> = hetmem::plan::Table::new({}, {}, [\n\
             {entries}]);\n",
            self.blocks.len(),
            self.arena,
            align.bytes(),
        )
    }
}
