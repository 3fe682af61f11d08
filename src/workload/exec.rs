use anyhow::{Result, bail};

use crate::protocol::*;
use crate::store::*;
use crate::workload::Context;

pub fn take(_context: &Context, _settings: &Exec) -> Result<Reading> {
    bail!("not built yet")
}
