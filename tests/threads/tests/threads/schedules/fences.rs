//! The backends' own fences and wakers. Their types are private, so the scenarios are in the library.

use hetmem_threads::explore;
use hetmem_threads::fences::{embedded, metal, timeline};

#[test]
fn a_timeline_wakes_every_waiter() {
    explore(800, timeline::every_waiter_is_woken);
}

#[test]
fn any_thread_may_drop_a_timeline() {
    explore(100, timeline::any_thread_may_drop_the_timeline);
}

#[test]
fn metal_wakes_every_waiter() {
    explore(800, metal::every_waiter_is_woken);
}

#[test]
fn a_mark_covers_earlier_work_on_a_crowded_metal_queue() {
    explore(40, metal::a_mark_covers_earlier_work_on_a_crowded_queue);
}

#[test]
fn a_dma_channel_wakes_every_waiter() {
    explore(100, embedded::every_waiter_is_woken::<4>);
}

#[test]
fn a_full_table_of_wakers_forgets_nobody() {
    explore(100, embedded::every_waiter_is_woken::<1>);
}

#[test]
fn the_counts_of_a_dma_channel_only_rise() {
    explore(200, embedded::counts_only_rise);
}

#[test]
fn tasks_take_turns_on_the_spi_bus() {
    explore(200, embedded::turns_exclude_each_other);
}
