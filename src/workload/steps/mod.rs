use anyhow::{Result, bail};

use crate::protocol::*;
use crate::store::*;
use crate::workload::Context;

pub fn take(_context: &Context, _settings: &Steps) -> Result<Reading> {
    bail!("not built yet")
}
pub fn variants(_: &Steps) -> Vec<Labels> {
    vec![Labels::new()]
}
pub fn replay_variants(_: &Replay) -> Vec<Labels> {
    vec![Labels::new()]
}
pub fn take_replay(_: &Context, _: &Replay) -> Result<Reading> {
    bail!("not built yet")
}
