//! Checks the protocol in a run's manifest, when the folder is opened: that it is possible, and that
//! it is the one in the folder's own protocol file and ledger.

use std::path::Path;

use anyhow::{Result, ensure};
use itertools::Itertools;
use serde_json::{Value, json};

use super::{Checker, described, sections};
use crate::base::text;
use crate::protocol::document::WrittenProtocol;
use crate::protocol::fingerprint::{Change, Fingerprint};
use crate::protocol::ledger::{self, Ledger};
use crate::protocol::source::MAX_SIZE;
use crate::protocol::{Compare, FORMAT, Kind, Protocol, Registration, load};

/// What no option of `bench run` changes, but for the limits that `--cpus` and `--memory` set.
const FIXED: [&str; 5] = ["baseline", "limits", "schedule", "statistics", "warnings"];

impl Protocol {
    /// Checks all that figures and verdicts rest on.
    ///
    /// Paths and commands are left alone, since a redacted run has none, and so is the spelling of
    /// names, which every report escapes.
    pub fn validate_recorded(&self) -> Result<()> {
        let mut problems = Vec::new();
        let mut check = Checker::new(&mut problems);
        check.range("format", self.format, 1..=FORMAT);
        sections::figures(&mut check, self);
        let arms: Vec<_> = self.arms.iter().map(|arm| arm.name.as_str()).collect();
        check.list("arms", arms.iter(), 1..=100);
        check.one_of("baseline", "arm", &self.baseline, &arms);
        let is_arm = self.control.as_deref().is_some_and(|control| arms.contains(&control));
        check.require(!is_arm, "control", "is the name of an arm");
        check.list("workloads", self.workloads.iter().map(|workload| &workload.name), 1..=100);
        for (index, workload) in self.workloads.iter().enumerate() {
            let mut check = check.at(&format!("workloads/{index}"));
            super::workloads::figures(&mut check, workload, self);
        }
        check.list("hypotheses", self.hypotheses.iter().map(|it| &it.name), 0..=100);
        for (index, hypothesis) in self.hypotheses.iter().enumerate() {
            super::hypotheses::bounds(&mut check.at(&format!("hypotheses/{index}")), hypothesis);
        }
        described(self, &problems)
    }

    /// The sections by which samples are judged.
    pub fn thresholds(&self) -> Value {
        json!({ "statistics": self.statistics, "warnings": self.warnings })
    }

    /// Fails where this, the protocol as it ran, is not what `file` and its ledger say.
    ///
    /// `defaults` has what `file` took for the thresholds that it leaves out, as far as is known.
    /// A limit may differ only if the run's `deviations` say so.
    pub fn check_against(
        &self,
        file: &Path,
        defaults: &Value,
        deviations: &[String],
        registration: &Registration,
    ) -> Result<()> {
        let document =
            WrittenProtocol::parse(&file.display().to_string(), &text::read(file, MAX_SIZE)?)?;
        let ran = serde_json::to_value(self)?;
        let mut expected = ran.clone();
        for key in FIXED {
            overlay(&mut expected[key], &defaults[key]);
            overlay(&mut expected[key], &document.written[key]);
        }
        for limit in ["cpus", "memory"] {
            if deviations.iter().any(|words| words.starts_with(&format!("--{limit} "))) {
                expected["limits"][limit] = ran["limits"][limit].clone();
            }
        }
        expected["container"] = document.written.get("container").cloned().unwrap_or(json!({}));
        if !self.may_have_dropped_hypotheses() {
            expected["hypotheses"] =
                document.written.get("hypotheses").cloned().unwrap_or(json!([]));
        }
        let expected = load::protocol(expected).map_err(|problem| document.error(vec![problem]))?;
        let changes =
            Fingerprint::of(&serde_json::to_value(expected)?).changes_to(&Fingerprint::of(&ran));
        ensure!(changes.is_empty(), "from {} to the manifest:\n{}", document.name, lines(&changes));
        check_ledger(&document, &ledger::beside(file), registration)
    }

    /// `--trace` drops them all, and compares each of the user's traces by itself.
    fn may_have_dropped_hypotheses(&self) -> bool {
        let mut kinds = self.workloads.iter().map(|workload| &workload.kind);
        self.hypotheses.is_empty()
            && kinds.any(|kind| matches!(kind, Kind::Replay(it) if it.compare == Compare::Each))
    }
}

/// Holds the registration in the manifest against the ledger at `path`. The files that the protocol
/// refers to are not hashed, because no report reads them and a resume hashes them anyway.
fn check_ledger(
    document: &WrittenProtocol,
    path: &Path,
    registration: &Registration,
) -> Result<()> {
    if registration.entries.is_empty() {
        return Ok(());
    }
    let name = path.display();
    ensure!(path.is_file(), "the run is registered, and {name} is missing");
    let ledger = Ledger::read(path)?.unwrap_or_default();
    // The ledger is longer if it was amended while the run built its images.
    ensure!(
        ledger.registration.entries.starts_with(&registration.entries),
        "its registration is not the one in {name}"
    );
    let mut changes = ledger.recorded.changes_to(&Fingerprint::of(&document.written));
    changes.retain(|change| !change.is_digest());
    ensure!(
        changes.is_empty() || ledger.registration != *registration,
        "from {name} to {}:\n{}",
        document.name,
        lines(&changes)
    );
    Ok(())
}

/// Writes into `under` each value that `over` has.
fn overlay(under: &mut Value, over: &Value) {
    match (under, over) {
        (_, Value::Null) => {}
        (Value::Object(under), Value::Object(over)) => {
            for (key, value) in over {
                overlay(under.entry(key).or_insert(Value::Null), value);
            }
        }
        (under, over) => *under = over.clone(),
    }
}

fn lines(changes: &[Change]) -> String {
    changes.iter().map(|change| format!("  {change}")).join("\n")
}
