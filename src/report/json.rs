//! The report for scripts. Keys are only ever added.

use anyhow::Result;

use crate::analysis::Analysis;
use crate::store::Run;

pub const FORMAT: u32 = 1;

pub fn render(run: &Run, analysis: &Analysis) -> Result<String> {
    let report = serde_json::json!({
        "format": FORMAT,
        "comparisons": analysis.comparisons,
        "not_measured": run.manifest.not_measured,
        "replay": analysis.replay,
        "density": analysis.density,
    });
    Ok(serde_json::to_string_pretty(&report)? + "\n")
}
