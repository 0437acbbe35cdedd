//! The line sizes in AArch64's cache type register, `CTR_EL0`.

use hetmem_core::Align;

/// What Linux pads to where the register does not say.
pub const ASSUMED_GRANULE: Align = Align::at_least(128);

/// The shortest line of any data cache: the step for maintenance.
pub const fn smallest_line(ctr: u64) -> Align {
    Align::at_least(4 << (ctr >> 16 & 0xF))
}

/// The most bytes that one eviction can overwrite: what blocks are padded to.
pub const fn writeback_granule(ctr: u64) -> Align {
    match ctr >> 24 & 0xF {
        0 => ASSUMED_GRANULE,
        log2_words => Align::at_least(4 << log2_words),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_step_and_the_padding_come_from_their_own_fields() {
        let sizes = |ctr| (smallest_line(ctr).bytes(), writeback_granule(ctr).bytes());
        assert_eq!(sizes(0x8444_C004), (64, 64));
        assert_eq!(sizes(0x8543_C004), (32, 128));
        assert_eq!(sizes(0x8044_C004), (64, 128));
    }
}
