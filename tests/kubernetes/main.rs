//! Tests on the real cluster of `scripts/cluster`. `scripts/test --kubernetes` runs them, one at a
//! time and in the order of their names, since the last one switches a node off. Plain
//! `scripts/test` runs those whose names start with `core_`.

#![expect(clippy::unwrap_used, reason = "a test's helpers may panic")]

mod agent;
mod basics;
mod faults;
mod late;
mod namespace;
mod printed;
mod relay;
mod shared;
mod survival;
#[path = "../support/synthetic.rs"]
mod synthetic;
