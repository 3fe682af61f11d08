use anyhow::{Result, bail};

use crate::protocol::*;
use crate::store::*;
use crate::workload::Context;

pub fn take(_context: &Context, _settings: &Density) -> Result<Vec<Reading>> {
    bail!("not built yet")
}
