use anyhow::{Result, bail};

use crate::protocol::*;
use crate::store::*;
use crate::workload::Context;

pub fn take(_context: &Context, _settings: &Loaded) -> Result<Reading> {
    bail!("not built yet")
}
pub fn variants(_: &Loaded) -> Vec<Labels> {
    vec![Labels::new()]
}
