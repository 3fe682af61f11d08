//! The command line, as far as it needs no engine.
#![allow(clippy::unwrap_used)]

mod analyze;
mod baseline;
mod build;
mod capacity;
mod compare;
mod compat;
mod emulation;
mod explain;
mod export;
mod folder;
mod html;
mod inspect;
mod kata;
#[cfg(feature = "kubernetes")]
mod kubernetes;
mod layers;
mod links;
mod manual;
mod podman;
mod protocol;
mod replay;
mod report;
mod run;
mod sandbox;
mod scripts;
#[path = "../support/mod.rs"]
mod support;
#[path = "../support/synthetic.rs"]
mod synthetic;
mod tune;
