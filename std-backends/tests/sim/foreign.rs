use std::ptr::NonNull;

use hetmem_backends::sim::ForeignMemory;
use hetmem_core::{Buffer, Flags, Foreign, Memory};

use super::*;

#[test]
fn another_librarys_memory_is_read_after_its_fence_and_handed_back_current() {
    for sim in seeds(Profile::Discrete) {
        let memory = Memory::new(sim.clone());
        let (queue, owner) =
            (memory.queue().unwrap(), sim.foreign_memory(Intent::DeviceOnly, 512).unwrap());
        let all = [(owner.address(), 512, Write)];
        unsafe { sim.launch_raw(queue.id(), &all, |args| args.output(0).fill(3u8)) }.unwrap();
        let ready = Some(queue.fence().unwrap());
        let mut buffer = unsafe { Buffer::import(&memory, owner.foreign(), owner, ready) }.unwrap();
        assert!(buffer.info().unwrap().flags.contains(Flags::IMPORTED));
        assert_eq!(*buffer.read(..).unwrap(), [3u8; 512]);
        buffer.write(511..).unwrap()[0] = 9;

        let owner: ForeignMemory = buffer.hand_back().unwrap();
        let host = region(&sim, "pinned", 2);
        let ends = [(host.address.unwrap(), 2, Write), (owner.address() + 510, 2, Read)];
        let copy = |args: &mut KernelArgs<'_>| args.output::<u8>(0).copy_from_slice(args.input(1));
        unsafe { sim.launch_raw(A, &ends, copy) }.unwrap();
        sync(&sim, A);
        drop(owner);
        assert_eq!((peek(host, 2), sim.counters().live_imports), (vec![3, 9], 0));
        assert_eq!(rules(&sim), []);
    }
}

#[test]
fn a_camera_may_write_its_new_frame_on_every_profile() {
    for sim in Profile::all().map(|profile| Sim::new(profile, 1)) {
        let memory = Memory::new(sim.clone());
        let (queue, owner) =
            (memory.queue().unwrap(), sim.foreign_memory(Intent::Pinned, 512).unwrap());
        let all = [(owner.address(), 512, Write)];
        unsafe { sim.launch_raw(queue.id(), &all, |args| args.output(0).fill(3u8)) }.unwrap();
        let ready = Some(queue.fence().unwrap());
        let frame = unsafe { Buffer::import(&memory, owner.foreign(), owner, ready) }.unwrap();
        assert_eq!((frame.to_vec().unwrap(), sim.misuses()), (vec![3u8; 512], vec![]));
    }
}

#[test]
fn mistakes_with_imports_are_reported() {
    let sim = Sim::new(Profile::Noncoherent, 1).lazy();
    let mut bytes = [0u8; 128];
    let at = bytes.as_ptr().align_offset(32) + 4;
    let foreign = Foreign::host(NonNull::from(&mut bytes[at..at + 20]).cast(), 20);
    let place = unsafe { sim.import(&foreign) }.unwrap();
    assert_eq!(place.host, foreign.host);
    assert!(unsafe { sim.import(&foreign) }.is_err());
    assert!(unsafe { sim.import(&Foreign::device(1, 20)) }.is_err());
    assert!(unsafe { sim.clean(place, 20) }.is_err());
    unsafe { sim.release(place, 20) };
    fill(&sim, A, place, 20, 1);
    unsafe { sim.release_import(place, 20) };

    use Rule::*;
    assert_eq!(
        rules(&sim),
        [Overlap, DeadRegion, Misaligned, NotTheRegion, DirtyLines, Unfinished]
    );
    assert_eq!(kind(unsafe { sim.without_imports().import(&foreign) }), FaultKind::Unsupported);
}

#[test]
fn only_discrete_devices_copy_between_themselves() {
    for profile in [Profile::Discrete, Profile::Jetson] {
        let sims = [Sim::new(Profile::Discrete, 1), Sim::new(profile, 2)];
        let memories = sims.clone().map(Memory::new);
        let options = hetmem_core::Options::device_only();
        let [mut to, mut from] =
            memories.each_ref().map(|memory| memory.alloc_with::<u8>(512, options).unwrap());
        let queue = memories[1].queue().unwrap();
        from.fill_on(.., 7, &queue).unwrap();
        to.copy_from(0, &from).wait().unwrap();
        from.fill_on(.., 8, &queue).unwrap();

        let direct = if profile == Profile::Discrete { 512 } else { 0 };
        let count = sims[0].counters();
        assert_eq!((count.bytes_from_peers, count.bytes_to_device), (direct, 512 - direct));
        assert_eq!(to.to_vec().unwrap(), [7; 512]);
        assert!(sims.iter().all(|sim| sim.misuses().is_empty()));
    }
}
