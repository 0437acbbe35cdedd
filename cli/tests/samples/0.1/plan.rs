/// Made by hetmem's planner: each block's offset and size, in allocation order.
#[rustfmt::skip]
pub const PLAN: hetmem::plan::Table<10> = hetmem::plan::Table::new(14336, 4096, [
    hetmem::plan::Entry::new(0, 1000), // "camera frame; 50% größer"
    hetmem::plan::Entry::new(0, 0), // "8"
    hetmem::plan::Entry::new(0, 100), // "page"
    hetmem::plan::Entry::new(0, 4096), // "gap"
    hetmem::plan::Entry::new(8192, 2048), // "first"
    hetmem::plan::Entry::new(12288, 2048), // "second"
    hetmem::plan::Entry::new(0, 6144), // "visitor"
    hetmem::plan::Entry::new(0, 2048), // "arena"
    hetmem::plan::Entry::new(0, 600), // "output"
    hetmem::plan::Entry::new(4096, 300), // "freed in the pause"
]);
