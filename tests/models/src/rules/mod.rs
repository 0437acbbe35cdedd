//! Safe programs that try to break each rule, as a user's mistakes and tricks would.
//!
//! Those that the compiler must refuse are in `tests/compile_fail`.

mod bounded_work;
mod empty;
mod failures;
mod forgetting;
mod hints;
mod identities;
mod imports;
mod reuse;
mod slices;
mod writes;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Duration;

use hetmem::sim::{Profile, Sim};
use hetmem::{Handle, HoldMut, Memory, Queue, Result, Span};

/// A device whose work runs only when it is waited for, and whose wait on a held queue fails at once.
fn lazy(profile: Profile) -> Sim {
    Sim::new(profile, 1).lazy().with_timeout(Duration::ZERO)
}

/// Runs `program` on every profile. It must leave the tables sound and the device content.
fn on_each(program: impl Fn(&Sim, &Memory) -> Result<()>) {
    for profile in Profile::all() {
        let sim = lazy(profile);
        let memory = Memory::new(sim.clone());
        assert_eq!(program(&sim, &memory), Ok(()), "{profile}");
        assert_eq!(memory.validate(), Ok(()), "{profile}");
        drop(memory);
        assert_eq!(sim.misuses(), [], "{profile}");
    }
}

/// Submits a kernel that sets every byte, and returns its guard, which is still open.
fn paint<'a, K: HoldMut>(
    sim: &Sim,
    span: &'a mut Span<u8, K>,
    queue: &'a Queue<impl Handle>,
    byte: u8,
) -> Result<hetmem::DeviceMut<'a, u8, K::Handle>> {
    let guard = span.device_mut(.., queue)?;
    sim.launch(&[&guard], move |args| args.output::<u8>(0).fill(byte))?;
    Ok(guard)
}

/// Panics without a message.
fn unwind() -> ! {
    resume_unwind(Box::new(()))
}

fn unwinds<R>(body: impl FnOnce() -> R) -> bool {
    catch_unwind(AssertUnwindSafe(body)).is_err()
}

/// Runs a closure when it is dropped.
struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}
