//! Memory that migrates, and the advice on it.

use std::ops::Range;

use hetmem_core::backend::{Advice, AdviceChange, Fault, Heap, Place};

use super::machine::Machine;
use super::span::Span;
use super::{Access, Rule, Sim};

/// The advice on the ranges of one region, oldest first.
#[derive(Default)]
pub(super) struct Advised(Vec<(Range<u64>, Advice)>);

impl Advised {
    pub fn change(&mut self, range: Range<u64>, change: AdviceChange) -> Result<(), Fault> {
        let named = match change {
            AdviceChange::Clear => None,
            AdviceChange::Set(advice) | AdviceChange::Unset(advice) => Some(advice),
            _ => return Err(Fault::unsupported("this change of advice")),
        };
        let is_withdrawn = |old: Advice| match (old, named) {
            // A range has one preferred location.
            (Advice::PreferredLocation(_), Some(Advice::PreferredLocation(_))) | (_, None) => true,
            (_, Some(new)) => old == new,
        };
        for (old, advice) in std::mem::take(&mut self.0) {
            let kept = match is_withdrawn(advice) {
                true => [old.start..old.end.min(range.start), old.start.max(range.end)..old.end],
                false => [old, 0..0],
            };
            let kept = kept.into_iter().filter(|part| !part.is_empty());
            self.0.extend(kept.map(|part| (part, advice)));
        }
        if let AdviceChange::Set(advice) = change {
            self.0.push((range, advice));
        }
        Ok(())
    }
}

impl Machine {
    /// Checks that `len` bytes at `place`, or at its address alone, are in a heap that migrates.
    pub fn migrating(
        &mut self,
        call: &'static str,
        heaps: &[Heap],
        place: Place,
        len: u64,
    ) -> Result<Span, Fault> {
        let place = match (place.handle, place.address) {
            (0, Some(address)) => self.resolve(call, address, len)?,
            _ => place,
        };
        let span = self.span(call, place, len, Access::Read)?;
        if !heaps[usize::from(place.heap)].migrates {
            return Err(self.refuse(Rule::WrongHeap, call, &span));
        }
        Ok(span)
    }
}

/// # Advice
impl Sim {
    /// The advice on the byte at a device address, oldest first. This does not count as a call.
    ///
    /// **Cost:** never blocks; time grows with the regions, and the advice on this one.
    pub fn advice_at(&self, address: u64) -> Vec<Advice> {
        let machine = self.lock();
        let Some(place) = machine.find(address) else {
            return Vec::new();
        };
        let all = machine.regions[&place.handle].advice.0.iter();
        all.filter(|(range, _)| range.contains(&place.offset)).map(|&(_, advice)| advice).collect()
    }
}
