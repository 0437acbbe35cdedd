//! Trying many schedules of one scenario, and the choices within each.

use std::env;
use std::future::poll_fn;
use std::task::{Context, Poll};
use std::time::Duration;

use shuttle::rand::{RngCore, thread_rng};
use shuttle::scheduler::{PctScheduler, RandomScheduler, Scheduler};
use shuttle::{Config, FailurePersistence, MaxSteps, Runner, future, thread};

/// A schedule of more steps is taken for a livelock.
const MOST_STEPS: usize = 100_000;

/// Runs `scenario` under `schedules` schedules, and panics if one fails, deadlocks or never ends.
///
/// `HETMEM_SCHEDULES` replaces the count, and `HETMEM_SEED` chooses other schedules.
pub fn explore(schedules: usize, scenario: fn()) {
    let setting = |name| env::var(name).ok().map(|text| text.parse::<usize>().expect("a number"));
    let share = setting("HETMEM_SCHEDULES").unwrap_or(schedules).div_ceil(4);
    let seed = 4 * setting("HETMEM_SEED").unwrap_or(0) as u64;
    let mut config = Config::new();
    config.max_steps = MaxSteps::FailAfter(MOST_STEPS);
    config.failure_persistence = FailurePersistence::None;
    config.silence_warnings = true;
    // Switching at every step finds close races, and a few switches find those that need one
    // thread to stand still for long.
    let schedulers: [Box<dyn Scheduler + Send>; 4] = [
        Box::new(RandomScheduler::new_from_seed(seed, share)),
        Box::new(PctScheduler::new_from_seed(seed + 1, 3, share)),
        Box::new(PctScheduler::new_from_seed(seed + 2, 8, share)),
        Box::new(PctScheduler::new_from_seed(seed + 3, 30, share)),
    ];
    let runs = schedulers.map(|scheduler| Runner::new(scheduler, config.clone()).run(scenario));
    println!("{} schedules", runs.iter().sum::<usize>());
}

/// A point at which another thread may run.
pub fn switch() {
    thread::sleep(Duration::ZERO);
}

/// Often lets the other threads get far, as while a slice or a guard is in use.
pub fn linger() {
    if coin() { thread::yield_now() } else { switch() }
}

/// A number below `bound`, which the schedule chooses.
pub fn below(bound: usize) -> usize {
    (thread_rng().next_u64() % bound as u64) as usize
}

/// True in half of the schedules.
pub fn coin() -> bool {
    below(2) == 0
}

/// The item that the schedule chooses.
pub fn one_of<T: Copy>(items: &[T]) -> T {
    items[below(items.len())]
}

/// Runs `work` on a thread for each item, and waits for them all.
pub fn together<T: Send>(items: impl IntoIterator<Item = T>, work: impl Fn(T) + Sync) {
    let work = &work;
    thread::scope(|scope| items.into_iter().for_each(|item| _ = scope.spawn(move || work(item))));
}

/// Polls until `poll` is ready, sleeping until it is woken. A lost wake-up shows as a deadlock.
pub fn block_on<T>(mut poll: impl FnMut(&mut Context<'_>) -> Poll<T>) -> T {
    future::block_on(poll_fn(|context| {
        let outcome = poll(context);
        // A task that wakes itself means to let others run, which the checker does not know.
        if outcome.is_pending() {
            thread::yield_now();
        }
        outcome
    }))
}
