//! What each arm's pods got after admission, for a report and for `doctor`.

use super::{Block, Table, words};
use crate::base::units::Unit;
use crate::model::{ArmFacts, runtime_class};
use crate::protocol::Protocol;

/// `None` unless the arms ran on a cluster.
pub fn table(arms: &[ArmFacts], protocol: &Protocol) -> Option<Block> {
    let mut table = Table::new(&[
        "Pods of",
        "RuntimeClass",
        ">CPUs",
        ">Memory",
        ">Disk",
        ">User",
        "A volume is",
    ]);
    for arm in arms.iter().filter(|arm| !protocol.is_control(&arm.name)) {
        let Some(pod) = &arm.pod else { continue };
        let runtime = runtime_class::describe(&arm.runtime).map(|it| format!(" (by name, {it})"));
        let limit = |limit: Option<String>| limit.unwrap_or("no limit".into());
        let size = |bytes: Option<f64>| limit(bytes.map(|it| Unit::Bytes.of(it).to_string()));
        table.rows.push(vec![
            arm.name.clone(),
            format!("{}{}", arm.runtime, runtime.unwrap_or_default()),
            limit(pod.limits.cpus.map(|cpus| cpus.to_string())),
            size(pod.limits.memory_bytes),
            size(pod.limits.disk_bytes),
            pod.user.map_or(words::MISSING.into(), |user| user.to_string()),
            pod.volume.clone().unwrap_or(words::MISSING.into()),
        ]);
    }
    table.block()
}
