//! The host, through `/proc` and cgroups.

mod attribution;
mod conditions;
mod cpu;
mod facts;
mod identity;

pub use attribution::*;
pub use conditions::*;
pub use cpu::*;
pub use facts::*;
pub use identity::*;
