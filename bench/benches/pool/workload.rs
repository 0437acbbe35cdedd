//! Sequences of allocations and frees: read from traces, or generated.

use std::error::Error;

use fastrand::Rng;
use hetmem_readers::trace::{Event, Trace};

/// Every allocator sees sizes rounded up to this many bytes.
pub const GRANULE: u64 = 256;

#[derive(Clone, Copy)]
pub struct Step {
    /// The block's size, which is never zero.
    pub granules: u64,
    /// Where the replay keeps the block's handle. Places are reused, so that they stay in cache.
    pub handle: u32,
    pub allocates: bool,
}

/// Steps that free every block that they allocate, so that they can be repeated.
#[derive(Default)]
pub struct Workload {
    pub name: String,
    steps: Vec<Step>,
    /// The size of the block that each handle holds or held.
    sizes: Vec<u64>,
    vacant: Vec<u32>,
    live_granules: u64,
    peak_granules: u64,
}

impl Workload {
    fn named(name: String) -> Self {
        Self { name, ..Self::default() }
    }

    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    pub fn peak_blocks(&self) -> usize {
        self.sizes.len()
    }

    pub fn peak_granules(&self) -> u64 {
        self.peak_granules
    }

    fn alloc(&mut self, granules: u64) -> u32 {
        assert_ne!(granules, 0);
        let handle = self.vacant.pop().unwrap_or_else(|| {
            self.sizes.push(0);
            self.sizes.len() as u32 - 1
        });
        self.sizes[handle as usize] = granules;
        self.live_granules += granules;
        self.peak_granules = self.peak_granules.max(self.live_granules);
        self.steps.push(Step { granules, handle, allocates: true });
        handle
    }

    fn free(&mut self, handle: u32) {
        let granules = self.sizes[handle as usize];
        self.live_granules -= granules;
        self.vacant.push(handle);
        self.steps.push(Step { granules, handle, allocates: false });
    }

    /// One workload for each trace that is given, or else generated ones.
    pub fn read_or_generate() -> Result<Vec<Self>, Box<dyn Error>> {
        let files = hetmem_bench::trace_files()?;
        if files.is_empty() {
            return Ok((0..16).map(Self::generated).collect());
        }
        let mut workloads = Vec::new();
        for (name, path) in files {
            workloads.push(Self::from_trace(name, &Trace::read(path, None)?));
        }
        workloads.retain(|workload| !workload.steps.is_empty());
        if workloads.is_empty() {
            return Err("no trace allocates anything".into());
        }
        Ok(workloads)
    }

    fn from_trace(name: String, trace: &Trace) -> Self {
        let mut workload = Self::named(name);
        let mut handles = vec![None; trace.blocks().len()];
        for &event in trace.events() {
            match event {
                Event::Alloc(block) => {
                    let granules = trace.blocks()[block].size.div_ceil(GRANULE);
                    handles[block] = (granules > 0).then(|| workload.alloc(granules));
                }
                Event::Free(block) => {
                    if let Some(handle) = handles[block] {
                        workload.free(handle);
                    }
                }
            }
        }
        workload
    }

    /// All of `workloads`, one after another: too long for a branch predictor to learn.
    pub fn back_to_back(workloads: &[Self]) -> Self {
        let mut joined = Self::named("traces back to back".into());
        for workload in workloads {
            let mut handles = vec![0; workload.peak_blocks()];
            for step in &workload.steps {
                let handle = &mut handles[step.handle as usize];
                if step.allocates {
                    *handle = joined.alloc(step.granules);
                } else {
                    joined.free(*handle);
                }
            }
        }
        joined
    }

    /// Keeps `live` blocks of 256 B to 256 KiB, and replaces a random one `turns` times.
    pub fn churn(live: usize, turns: usize) -> Self {
        let mut rng = Rng::with_seed(live as u64);
        let mut workload = Self::named(format!("churn, {live} live"));
        let mut handles: Vec<_> =
            (0..live).map(|_| workload.alloc(log_uniform(&mut rng, 10))).collect();
        for _ in 0..turns {
            let handle = &mut handles[rng.usize(..live)];
            workload.free(*handle);
            *handle = workload.alloc(log_uniform(&mut rng, 10));
        }
        handles.into_iter().for_each(|handle| workload.free(handle));
        workload
    }

    /// Something like a training step: layers keep a tensor on the way up and drop it on the way
    /// down, among short-lived temporaries, all in a few recurring sizes.
    pub fn generated(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut workload = Self::named(format!("generated_{seed}"));
        let sizes: Vec<_> = (0..rng.usize(6..40)).map(|_| log_uniform(&mut rng, 16)).collect();
        let layers = rng.usize(200..2000);
        let (mut kept, mut temporaries) = (Vec::new(), Vec::new());
        for layer in 0..2 * layers {
            for _ in 0..rng.usize(1..5) {
                temporaries.push(workload.alloc(sizes[rng.usize(..sizes.len())]));
            }
            if layer < layers {
                kept.extend(temporaries.pop());
            } else {
                temporaries.extend(kept.pop());
            }
            while temporaries.len() > rng.usize(1..8) {
                workload.free(temporaries.swap_remove(rng.usize(..temporaries.len())));
            }
        }
        temporaries.into_iter().for_each(|handle| workload.free(handle));
        workload
    }
}

/// A size below 2 to the power of `octaves`, with each octave equally likely.
fn log_uniform(rng: &mut Rng, octaves: u32) -> u64 {
    let low = 1 << rng.u32(..octaves);
    rng.u64(low..2 * low)
}
