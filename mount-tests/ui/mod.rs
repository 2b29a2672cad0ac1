//! `ortak ui`, against real mounts.

mod access;
mod actions;
mod agreement;
pub mod browser;
mod content;
mod finding;
mod firefox;
mod notices;
mod place;
mod review;
mod steering;
mod truth;
mod using;
mod views;

use crate::fixture::*;

/// bob changes line 30 of `a.txt`. alice is refused for not having seen that, and then changes line 5.
fn collision() -> Checkout {
    let c = Checkout::mounted_with("line.mid_write_seconds = 0");
    c.ok(ALICE, "ortak intent 'Rename the fifth'; cat a.txt");
    c.ok(BOB, "ortak intent 'Fix the thirtieth'; sed -i '30c BOB' a.txt");
    c.refused(ALICE, "cat ../draft > a.txt");
    c.ok(ALICE, "cat a.txt; sed -i '5c ALICE' a.txt");
    c
}
