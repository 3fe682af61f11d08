//! One figure of the answer: an arm against the baseline, with only the numbers that may be quoted.

use itertools::Itertools;
use serde::Serialize;

use crate::analysis::disturbance::Cause;
use crate::analysis::{
    Comparison, Doubt, DoubtKind, Effect, Estimate, Rule, Standing, Subject, Verdict, Warning,
    WarningKind,
};
use crate::base::units::Unit;
use crate::protocol::Statistics;

/// The page that has the answer is handed on without the rest of the report. So where the standing
/// withholds the verdict, for lost work or for a disturbed host, every number is null too.
#[derive(Clone, Debug, Serialize)]
pub struct Contrast {
    pub runtime: String,
    pub unit: Unit,
    #[serde(flatten)]
    pub numbers: Numbers,
    pub verdict: Verdict,
    pub more_is_better: bool,
    pub standing: Standing,
    /// What a reader must know beside the figure, though it puts no verdict in doubt.
    pub warnings: Vec<Warning>,
    /// As in a comparison.
    #[serde(skip)]
    pub extra_decimals: usize,
    /// What the comparisons behind it are about.
    #[serde(skip)]
    pub(super) subjects: Vec<Subject>,
    #[serde(skip)]
    pub(super) causes: Vec<Cause>,
    #[serde(skip)]
    pub(super) rounds_needed: Option<u32>,
    /// No number of rounds will give a verdict.
    #[serde(skip)]
    pub(super) undecidable: bool,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Numbers {
    pub value: Option<f64>,
    pub baseline_value: Option<f64>,
    pub difference: Option<f64>,
    /// Null where the baseline is too near zero. The interval is then that of `difference`.
    pub ratio: Option<f64>,
    pub ci_low: Option<f64>,
    pub ci_high: Option<f64>,
}

impl Numbers {
    pub fn interval(&self) -> Option<(f64, f64)> {
        self.ci_low.zip(self.ci_high)
    }
}

impl Contrast {
    /// For a figure that was not measured.
    pub(super) fn absent(runtime: &str, unit: Unit) -> Self {
        Self {
            runtime: runtime.to_owned(),
            unit,
            numbers: Numbers::default(),
            verdict: Verdict::TooFewSamples,
            more_is_better: false,
            standing: Standing::default(),
            warnings: Vec::new(),
            extra_decimals: 0,
            subjects: Vec::new(),
            causes: Vec::new(),
            rounds_needed: None,
            undecidable: false,
        }
    }

    pub(super) fn of(comparison: &Comparison) -> Self {
        let Comparison { workload, metric, labels, unit, .. } = comparison;
        let doubts = comparison.standing.doubts().iter().map(Doubt::warning).collect_vec();
        let is_remark = |warning: &&Warning| {
            !doubts.contains(warning)
                && !matches!(warning.kind, WarningKind::Resampling | WarningKind::LeftOut)
        };
        let mut contrast = Self {
            numbers: Numbers {
                value: comparison.median,
                baseline_value: comparison.baseline_median,
                difference: comparison.difference,
                ratio: comparison.ratio,
                ci_low: comparison.ci_low,
                ci_high: comparison.ci_high,
            },
            verdict: comparison.verdict,
            more_is_better: comparison.more_is_better,
            warnings: comparison.warnings.iter().filter(is_remark).cloned().collect(),
            extra_decimals: comparison.extra_decimals,
            subjects: vec![Subject::new(workload, metric, labels.clone(), *unit)],
            causes: comparison.disturbance.causes.clone(),
            rounds_needed: comparison.rounds_needed,
            undecidable: comparison.undecidable,
            ..Self::absent(&comparison.runtime, *unit)
        };
        for doubt in comparison.standing.doubts() {
            contrast.doubt(doubt.clone());
        }
        contrast
    }

    /// The mean of several sessions, each with rounds of its own. `parts` must not be empty.
    ///
    /// The ratio is that of the totals. Its bounds are the sessions' own, weighed in the same way,
    /// which is as wide as if they all erred in one direction.
    pub(super) fn mean(mut parts: Vec<Self>, rules: &Statistics) -> Self {
        let has_figure = |part: &Self| part.numbers.ratio.is_some() || part.is_disturbed();
        if parts.len() == 1 || !parts.iter().any(has_figure) {
            return parts.swap_remove(0);
        }
        let sessions = parts.len();
        let (kept, left_out): (Vec<_>, Vec<_>) = parts.into_iter().partition(has_figure);
        let mut mean = Self::absent(&kept[0].runtime, kept[0].unit);
        mean.numbers = mean_of(&kept.iter().map(|part| part.numbers).collect_vec());
        if kept.iter().any(Self::is_disturbed) {
            mean.verdict = Verdict::Inconclusive;
        }
        if let (Some(value), Some((low, high))) = (mean.numbers.ratio, mean.numbers.interval()) {
            let rule = Rule::for_ratio(rules);
            let estimate = Estimate { value, low, high };
            let verdict = rule.judge(estimate);
            mean.extra_decimals = estimate.extra_decimals(Unit::Unknown, |it| rule.judge(it));
            // A session's own rule may be stricter, so the mean has no verdict that none of them has.
            let is_shared = kept.iter().any(|part| part.verdict == verdict);
            mean.verdict = if is_shared { verdict } else { Verdict::Inconclusive };
        }
        mean.subjects = kept.iter().flat_map(|part| part.subjects.clone()).collect();
        mean.causes = kept.iter().flat_map(|part| part.causes.clone()).collect();
        let warnings = kept.iter().flat_map(|part| part.warnings.clone());
        mean.warnings = warnings.unique().collect();
        let doubts = kept.iter().flat_map(|part| part.standing.doubts());
        for doubt in doubts.unique_by(|doubt| (doubt.kind, doubt.effect)) {
            mean.doubt(doubt.clone());
        }
        if !left_out.is_empty() {
            let lost_work = left_out.iter().any(|part| !part.standing.is_clear());
            let effect = if lost_work { Effect::FlattersArm } else { Effect::Shown };
            let why = format!(
                "This has only {} of the {sessions} sessions, and the others may differ.",
                kept.len()
            );
            mean.doubt(DoubtKind::PartOfFolder.with_effect(effect, why));
        }
        mean
    }

    /// Takes back the verdict, and the numbers too, if the doubt demands it.
    pub(super) fn doubt(&mut self, doubt: Doubt) {
        if doubt.effect == Effect::Withholds {
            self.numbers = Numbers::default();
        }
        self.standing.add(doubt);
        self.verdict = self.standing.limit(self.verdict);
    }

    /// Whether there is a figure, or a reason in the standing why there is none.
    pub fn was_attempted(&self) -> bool {
        self.numbers.value.is_some() || !self.standing.is_clear()
    }

    /// Whether the baseline could not do the work, so that the arm's value stands alone.
    pub fn lacks_baseline(&self) -> bool {
        self.warnings.iter().any(|warning| warning.kind == WarningKind::NoBaseline)
    }

    /// Whether the work was done, and it is the host that leaves no verdict.
    pub fn is_disturbed(&self) -> bool {
        let withheld = self.standing.withheld_by();
        !self.standing.is_void() && withheld.is_some_and(|doubt| doubt.kind.is_disturbance())
    }
}

/// A number is null if any session lacks it.
fn mean_of(sessions: &[Numbers]) -> Numbers {
    let total = |of: &dyn Fn(&Numbers) -> Option<f64>| sessions.iter().map(of).sum::<Option<f64>>();
    let mean = |of: fn(&Numbers) -> Option<f64>| Some(total(&of)? / sessions.len() as f64);
    let weighed = |of: fn(&Numbers) -> Option<f64>| {
        Some(total(&|it| Some(of(it)? * it.baseline_value?))? / total(&|it| it.baseline_value)?)
    };
    Numbers {
        value: mean(|it| it.value),
        baseline_value: mean(|it| it.baseline_value),
        difference: mean(|it| it.difference),
        ratio: weighed(|it| it.ratio),
        ci_low: weighed(|it| it.ci_low),
        ci_high: weighed(|it| it.ci_high),
    }
}
