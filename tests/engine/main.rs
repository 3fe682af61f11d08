//! The product on real Docker and real gVisor. These tests need root, and fail without an engine.
#![allow(clippy::unwrap_used)]

mod arms;
mod compat;
mod density;
mod explain;
mod failures;
mod fleet;
mod images;
mod installations;
mod installs;
mod lab;
mod lifecycle;
mod memory;
mod replay;
mod run;
mod session;
mod sessions;
mod settings;
mod stats;
mod steps;
mod storage;
#[path = "../support/mod.rs"]
mod support;
mod survival;
mod tune;
mod work_done;
mod wraps;
