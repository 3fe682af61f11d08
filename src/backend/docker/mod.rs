//! Docker: the user's own, or a private daemon with the protocol's runtimes.

mod advice;
pub mod archive;
mod bridge;
mod connection;
mod containers;
mod daemon;
pub mod image;
mod leftovers;
mod networks;
mod podman;
mod private;
mod program;
mod remains;
mod runtimes;
mod sandboxes;
mod session;
mod storage;
mod stream;
mod suspend;
mod watch;

pub use connection::Docker;
use connection::RUN_LABEL;
pub use session::{Choice, Session};
