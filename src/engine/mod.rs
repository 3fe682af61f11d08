//! Docker: the user's own, or a private daemon with the protocol's runtimes.

mod api;

pub use api::*;
