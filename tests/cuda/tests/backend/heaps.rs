//! What each kind of device offers.

use cuda_tests::{Profile, driver, on};
use hetmem::backend::Budget;
use hetmem::cuda::Cuda;
use hetmem::{Flags, Options, Sharing};

use crate::{LEN, Rig, assert_all};

const WRITE_COMBINED: Options = Options::pinned().require(Flags::WRITE_COMBINED);
const KINDS: [Options; 5] = [
    Options::plain(),
    Options::pinned(),
    WRITE_COMBINED,
    Options::unified(),
    Options::device_only(),
];

#[test]
fn heaps_follow_the_attributes() {
    on(Profile::ALL, || {
        let (profile, memory) = (Profile::current(), hetmem::open().unwrap());
        assert_eq!(memory.device().backend, "cuda");
        assert_eq!(memory.device().capacity, profile.total_memory());
        assert!(memory.driver_free_bytes().unwrap() <= profile.total_memory());
        assert_eq!(Cuda::devices().unwrap().len(), profile.devices());

        let infos = KINDS.map(|kind| memory.alloc_with::<u8>(1, kind).unwrap().info().unwrap());
        let plain = if profile.integrated() { "pinned" } else { "device" };
        let names = [plain, "pinned", "write-combined", "managed", "device"];
        assert_eq!(infos.map(|info| info.heap), names);
        let [_, pinned, combined, managed, _] = infos;
        assert!(pinned.flags.contains(Flags::PINNED | Flags::PORTABLE | Flags::MAPPED));
        assert_eq!(pinned.flags.contains(Flags::HOST_CACHED), profile != Profile::JetsonNano);
        assert!(!combined.flags.contains(Flags::HOST_CACHED));
        assert_eq!(
            (managed.sharing, managed.flags.contains(Flags::POOLED)),
            match profile.concurrent_managed_access() {
                true => (Sharing::Coherent, true),
                false => (Sharing::Exclusive, false),
            }
        );
        let one_budget = memory.heaps().iter().all(|heap| heap.budget == Budget::Device);
        assert_eq!(one_budget, profile.integrated());
    });
}

#[test]
fn an_integrated_device_can_be_made_to_mirror() {
    on(&[Profile::JetsonNano, Profile::Orin], || {
        let rig = Rig::around(Cuda::options().force_mirrored(true).open().unwrap());
        let mut buffer = rig.memory.alloc::<u32>(LEN).unwrap();
        buffer.write(..).unwrap().fill(2);
        rig.double(&mut buffer);
        assert_eq!(*buffer.read(..).unwrap(), [5; LEN]);
        let (info, bytes) = (buffer.info().unwrap(), buffer.byte_len());
        assert_eq!(info.sharing, Sharing::Mirrored);
        assert_eq!((info.transfers.bytes_to_device, info.transfers.bytes_to_host), (bytes, bytes));
        assert_eq!(rig.memory.stats().host.reserved, 0);
    });
}

#[test]
fn any_two_heaps_copy_and_everything_is_given_back() {
    on(Profile::ALL, || {
        let rig = Rig::new();
        for (word, from) in (1..).zip(KINDS) {
            for to in KINDS {
                let (mut source, mut target) = (rig.filled(from, word), rig.filled(to, 0));
                rig.double(&mut source);
                target.copy_from_on(0, &source, &rig.queue).unwrap();
                assert_all(&target, 2 * word + 1);
            }
        }
        drop(rig);
        let driver = driver();
        assert_eq!(driver.pageable_bytes(), 0);
        assert_eq!(
            [driver.live_allocations(), driver.live_events(), driver.live_streams()],
            [0; 3]
        );
    });
}

#[test]
fn every_heap_fills_with_each_pattern_size() {
    on(Profile::ALL, || {
        let rig = Rig::new();
        for kind in KINDS {
            let mut bytes = rig.memory.alloc_with::<u8>(5, kind).unwrap();
            bytes.fill_on(1..4, 7, &rig.queue).unwrap();
            assert_eq!(bytes.to_vec().unwrap(), [0, 7, 7, 7, 0]);
            let mut halves = rig.memory.alloc_with::<u16>(4, kind).unwrap();
            halves.fill_on(1..3, 0x0102, &rig.queue).unwrap();
            assert_eq!(halves.to_vec().unwrap(), [0, 0x0102, 0x0102, 0]);
            let mut words = rig.memory.alloc_with::<u32>(LEN, kind).unwrap();
            words.fill_on(.., 0x0102_0304, &rig.queue).unwrap();
            assert_all(&words, 0x0102_0304);
        }
    });
}

#[test]
fn exclusive_memory_comes_back_while_another_kernel_runs() {
    on(&[Profile::Windows, Profile::JetsonNano, Profile::Orin], || {
        let rig = Rig::new();
        let [mut busy, mut done] = [1, 2].map(|word| rig.filled(Options::unified(), word));
        let stalled = rig.context.new_stream().unwrap();
        let other = rig.memory.adopt_queue(&stalled).unwrap();
        rig.double(&mut done);
        driver().hold_stream(stalled.cu_stream());
        rig.double_on(&mut busy, &other, &stalled);

        assert_eq!(*done.read(..).unwrap(), [5; LEN]);
        let mut new = rig.memory.alloc_with::<u32>(LEN, Options::unified()).unwrap();
        new.write(..).unwrap().fill(9);
        driver().resume();
        assert_eq!(*busy.read(..).unwrap(), [3; LEN]);
    });
}
