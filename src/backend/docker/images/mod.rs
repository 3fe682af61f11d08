//! Docker as a store of images: the calls that `crate::image` needs, and keeping house.

mod client;
mod errand;
mod files;
mod inventory;
mod pull;
mod push;

pub use self::files::{remove_those_with_files, with_files};
pub use self::inventory::{Listed, list, remove};
pub use self::push::push;
