//! The part of a capacity plan that the answer has: each arm's safe count, and what that costs.

use serde::Serialize;

use super::is_a_yardstick;
use crate::analysis::capacity::{NodeSize, Resource, Sizing, capacity};
use crate::analysis::session::Pauses;
use crate::analysis::{Analysis, Standing};
use crate::store::Run;

#[derive(Clone, Debug, Serialize)]
pub struct NodeAnswer {
    #[serde(flatten)]
    pub size: NodeSize,
    /// The baseline's first. Empty if the run allows no plan, and `problem` then says why.
    pub arms: Vec<ArmCount>,
    pub problem: Option<String>,
    /// A session has no time stamps, so its commands are taken to follow each other at once.
    pub lacks_pauses: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct ArmCount {
    pub runtime: String,
    pub sessions_per_node: Option<u32>,
    pub limited_by: Option<Resource>,
    pub cost_per_1000: Option<f64>,
    pub standing: Standing,
    /// Why there is no count.
    pub reason: Option<String>,
}

impl NodeAnswer {
    pub(super) fn of(run: &Run, analysis: &Analysis, size: NodeSize) -> Self {
        let mut answer = Self { size, arms: Vec::new(), problem: None, lacks_pauses: false };
        match capacity(run, analysis, size, None, &[]) {
            Ok(plan) => {
                answer.lacks_pauses = plan.traces.iter().any(|it| it.pauses == Pauses::Unknown);
                let arms = plan.runtimes.into_iter().filter(|it| !is_a_yardstick(run, &it.runtime));
                answer.arms = arms.map(ArmCount::of).collect();
            }
            Err(problem) => answer.problem = Some(format!("{problem:#}")),
        }
        answer
    }

    pub fn count(&self, arm: &str) -> Option<&ArmCount> {
        self.arms.iter().find(|count| count.runtime == arm)
    }
}

impl ArmCount {
    fn of(Sizing { runtime, safe, standing, missing, .. }: Sizing) -> Self {
        let withheld = standing.withheld_by().map(|doubt| doubt.message.clone());
        let reason = withheld.or_else(|| Some(missing.first()?.reason.clone()));
        Self {
            runtime,
            sessions_per_node: safe.sessions_per_node,
            limited_by: safe.limited_by,
            cost_per_1000: safe.cost_per_1000,
            reason: reason.filter(|_| safe.sessions_per_node.is_none()),
            standing,
        }
    }
}
