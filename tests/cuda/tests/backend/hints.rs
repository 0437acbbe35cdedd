//! Prefetching and advice.

use cuda_tests::{Profile, driver, on};
use hetmem::cuda::cudarc::driver::sys::{CUmem_range_attribute, cuMemRangeGetAttribute};
use hetmem::{Advice, Destination, Hint, Options, Prefetcher};

use crate::{Rig, assert_all};

const PAGE: usize = 4096;

#[test]
fn the_form_of_the_calls_follows_the_driver() {
    on(&[Profile::Discrete11_8, Profile::Discrete13, Profile::Thor], || {
        let rig = Rig::new();
        let mut buffer = rig.filled(Options::unified(), 1);
        let prefetcher = Prefetcher::on(&rig.queue);
        assert_eq!(prefetcher.advise(&buffer, Advice::ReadMostly), Hint::Taken);
        assert_eq!(prefetcher.prefetch(&buffer, Destination::Device), Hint::Taken);
        rig.double(&mut buffer);
        assert_eq!(prefetcher.prefetch(&buffer, Destination::Host), Hint::Taken);
        assert_all(&buffer, 3);

        let form = if Profile::current() == Profile::Discrete11_8 { "" } else { "_v2" };
        assert_eq!(driver().calls(&format!("cuMemPrefetchAsync{form}")), 2);
        assert_eq!(driver().calls(&format!("cuMemAdvise{form}")), 1);
        for nowhere in [1, u32::MAX].map(Destination::Peer) {
            assert!(matches!(prefetcher.prefetch(&buffer, nowhere), Hint::Declined(_)));
        }
        assert_all(&buffer, 3);
    });
}

/// Whether a page is read mostly, where it prefers to be, and the first who accesses it.
fn advice_at(address: u64) -> [i32; 3] {
    use CUmem_range_attribute::*;
    [
        CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY,
        CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION,
        CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY,
    ]
    .map(|attribute| {
        let mut value = 0;
        // SAFETY: it writes the four bytes given.
        let asked =
            unsafe { cuMemRangeGetAttribute((&raw mut value).cast(), 4, attribute, address, PAGE) };
        asked.result().map(|()| value).unwrap()
    })
}

#[test]
fn advice_reaches_the_driver_and_ends_with_the_buffer() {
    const CPU: i32 = -1;
    const NOBODY: i32 = -2;
    on(&[Profile::Discrete11_8, Profile::TwoGpus], || {
        let rig = Rig::new();
        let buffer = rig.memory.alloc_with::<u8>(PAGE, Options::unified()).unwrap();
        let address = buffer.info().unwrap().address.unwrap();
        let prefetcher = Prefetcher::new(&rig.memory);
        let last = Profile::current().devices() as u32 - 1;
        let all = [
            Advice::ReadMostly,
            Advice::PreferredLocation(Destination::Host),
            Advice::AccessedBy(Destination::Peer(last)),
        ];
        assert_eq!(all.map(|advice| prefetcher.advise(&buffer, advice)), [Hint::Taken; 3]);
        assert_eq!(advice_at(address), [1, CPU, last as i32]);
        assert_eq!(all.map(|advice| prefetcher.unadvise(&buffer, advice)), [Hint::Taken; 3]);
        assert_eq!(advice_at(address), [0, NOBODY, NOBODY]);
        assert_eq!(all.map(|advice| prefetcher.advise(&buffer, advice)), [Hint::Taken; 3]);
        drop(buffer);
        assert_eq!(advice_at(address), [0, NOBODY, NOBODY]);
    });
}
