//! The record of how `bench tune` chose its winner, as the manifest stores it.
//!
//! Nothing here states a gain. That comes from the run's own samples, in `analysis::tuning`.

use serde::{Deserialize, Serialize};

/// The screening that came before a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tuning {
    /// The arm whose settings were varied.
    pub start: String,
    /// In seconds, for the screening and the confirmation.
    pub budget: f64,
    /// Up to the choice of the winner.
    pub screening_seconds: f64,
    /// How many of the sessions' steps the candidates ran, if not all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub screened_steps: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub all_steps: Option<usize>,
    pub candidates: Vec<Candidate>,
}

impl Tuning {
    /// The candidate that the run confirms. There is none if every candidate is out.
    pub fn winner(&self) -> Option<&Candidate> {
        self.with_status(CandidateStatus::Chosen).next()
    }

    /// As in `9 of the 52 steps`, if the candidates did not run them all.
    pub fn excerpt(&self) -> Option<String> {
        Some(format!("{} of the {} steps", self.screened_steps?, self.all_steps?))
    }

    pub fn with_status(&self, status: CandidateStatus) -> impl Iterator<Item = &Candidate> {
        self.candidates.iter().filter(move |candidate| candidate.status == status)
    }
}

/// The starting arm with one or more settings changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    /// Its name as an arm.
    pub name: String,
    pub settings: Vec<ChangedSetting>,
    pub status: CandidateStatus,
    /// Why it failed, or was left out.
    pub reason: Option<String>,
    /// The rounds of screening that it finished.
    pub rounds: usize,
    /// Its time over the starting arm's, in the samples that made the choice. The winner has none,
    /// since it was chosen for looking good in those.
    pub screening_ratio: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kata: Option<KataFiles>,
}

impl Candidate {
    /// Takes the candidate out of the screening, and records why.
    pub fn rule_out(&mut self, status: CandidateStatus, reason: String) {
        self.status = status;
        self.reason = Some(reason);
    }

    /// All that differs from the starting arm.
    pub fn changes(&self) -> impl Iterator<Item = &String> {
        self.settings.iter().flat_map(|setting| &setting.changes)
    }
}

/// One setting of a candidate, less whatever the starting arm had already.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ChangedSetting {
    pub name: String,
    /// gVisor's flags, or Kata's keys with their values.
    pub changes: Vec<String>,
    pub gives_up: String,
    pub risk: Option<Risk>,
}

crate::base::named! {
    /// Why a setting is tried only on request.
    Risk { LosesWrites = "loses-writes", IsolatesLess = "isolates-less" }
}

/// What became of a candidate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CandidateStatus {
    /// It won the screening.
    Chosen,
    /// Another looked better.
    Dropped,
    Failed,
    /// A step ended as it never did under the starting arm.
    ChangesResult,
    /// Before the screening, one that is to be tried. After it, one that the time did not reach.
    #[default]
    NotTried,
    /// The installed release does not know it, it does not start on this host, or it cannot act on this work.
    Unavailable,
    /// It has a risk, and nobody asked for it.
    OnRequest,
}

/// Where the installed Kata has what an arm needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KataFiles {
    pub shim: String,
    pub configuration: String,
    /// The name of the hypervisor's table in that file.
    pub hypervisor: String,
}
