//! A run of many sessions, in which the session is the unit.
//!
//! `draw` finds the sessions and fixes their order before the run begins. Nothing is prepared for
//! one until its turn comes: `turn` then reads it with `logs`, gets its image from `images`, and
//! takes its samples, and `retry` finds the limits that an arm needs. The run loop deals the turns
//! out. `costliest` serves `--explain` and `tune`, which work on a few sessions.

mod costliest;
mod draw;
mod images;
mod logs;
mod retry;
mod surroundings;
mod turn;

pub(super) use self::costliest::{ask_to_explain, restore, to_tune};
pub(super) use self::draw::{FIRST_IMAGE, enter, find};
pub(super) use self::images::{Pulls, adopt_first_image, announce_images, pull_named_images};
pub(super) use self::logs::agents_place;
pub(super) use self::turn::{Turn, Turns};
