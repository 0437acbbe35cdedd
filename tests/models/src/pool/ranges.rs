//! What a pool holds, as plain maps of ranges.

use std::collections::BTreeMap;
use std::ops::Range;

/// Regions and live blocks, each as a map from start to end.
#[derive(Debug, Default)]
pub struct Ranges {
    pub regions: BTreeMap<u64, u64>,
    pub blocks: BTreeMap<u64, u64>,
}

fn total(ranges: &BTreeMap<u64, u64>) -> u64 {
    ranges.iter().map(|(start, end)| end - start).sum()
}

impl Ranges {
    pub fn gaps(&self) -> Vec<Range<u64>> {
        let mut gaps = Vec::new();
        for (&start, &end) in &self.regions {
            let mut from = start;
            for (&block_start, &block_end) in self.blocks.range(start..end) {
                gaps.push(from..block_start);
                from = block_end;
            }
            gaps.push(from..end);
        }
        gaps.retain(|gap| !gap.is_empty());
        gaps
    }

    pub fn reserved(&self) -> u64 {
        total(&self.regions)
    }

    pub fn used(&self) -> u64 {
        total(&self.blocks)
    }

    pub fn widest_gap(&self) -> u64 {
        self.gaps().iter().map(|gap| gap.end - gap.start).max().unwrap_or(0)
    }
}
