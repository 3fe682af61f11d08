//! Holds `footprint` against the memory that the host really loses.

use std::time::Duration;

use bytesize::ByteSize;

use super::holder::{self, Holder};
use crate::backend::{Backend, SandboxSpec};
use crate::base::interrupt;
use crate::base::order::quantile;
use crate::measure::kinds::idle::attribute;
use crate::model::{Failure, FailureKind, Fault};
use crate::node::Available;
use crate::protocol::{Fill, Limits};

pub const REPEATS: usize = 5;
/// A footprint agrees if it is within the larger of these two of the fall.
pub const TOLERANCE: f64 = 0.10;
pub const LEAST_TOLERANCE: ByteSize = ByteSize::mib(5);

/// Small amounts take more containers, to stand out from the host's noise.
pub const CASES: [Case; 5] = [
    Case { hold: ByteSize(0), fill: Fill::Constant, containers: 6 },
    Case { hold: ByteSize::mib(256), fill: Fill::Random, containers: 3 },
    Case { hold: ByteSize::mib(256), fill: Fill::Constant, containers: 3 },
    Case { hold: ByteSize::gib(1), fill: Fill::Random, containers: 2 },
    Case { hold: ByteSize::gib(1), fill: Fill::Constant, containers: 2 },
];

/// Room for a runtime's own memory, beside the amount held.
const HEADROOM: ByteSize = ByteSize::mib(384);
const FILL_TIMEOUT: Duration = Duration::from_secs(120);
const EXIT_TIMEOUT: Duration = Duration::from_secs(10);
const SETTLE_TIMEOUT: Duration = Duration::from_secs(2);
/// The host has settled when two readings in a row are this close.
const STEADY: ByteSize = ByteSize::mib(1);

#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub hold: ByteSize,
    pub fill: Fill,
    /// How many run at once.
    pub containers: u32,
}

/// Bytes for one container.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Figures {
    pub pss: f64,
    pub footprint: f64,
    /// In `MemAvailable` as the kernel gives it.
    pub reported_fall: f64,
    /// In `MemAvailable` and the per-CPU free lists together.
    pub fall: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Agreement {
    Agrees,
    Differs,
    /// The middle half of the repeats' falls is wider than the tolerance.
    TooNoisy,
}

/// The medians of the repeats, and what they show.
fn judge(repeats: &[Figures]) -> (Figures, Agreement) {
    let at = |share, figure: fn(&Figures) -> f64| {
        quantile(repeats.iter().map(figure), share).unwrap_or(f64::NAN)
    };
    let medians = Figures {
        pss: at(0.5, |one| one.pss),
        footprint: at(0.5, |one| one.footprint),
        reported_fall: at(0.5, |one| one.reported_fall),
        fall: at(0.5, |one| one.fall),
    };
    let tolerance = (medians.fall * TOLERANCE).max(LEAST_TOLERANCE.0 as f64);
    let verdict = if at(0.75, |one| one.fall) - at(0.25, |one| one.fall) > tolerance {
        Agreement::TooNoisy
    } else if (medians.footprint - medians.fall).abs() <= tolerance {
        Agreement::Agrees
    } else {
        Agreement::Differs
    };
    (medians, verdict)
}

#[derive(Debug)]
pub enum CaseOutcome {
    /// Medians of the repeats.
    Measured(Figures, Agreement),
    /// The case does not fit the limits or the host.
    Skipped(String),
    Failed(Failure),
}

pub struct FootprintCheck<'a> {
    pub backend: &'a dyn Backend,
    pub limits: &'a Limits,
    /// One that has the runner.
    pub image: &'a str,
    pub run: &'a str,
    pub repeats: usize,
}

impl FootprintCheck<'_> {
    pub fn measure(&self, runtime: &str, case: Case) -> Result<CaseOutcome, Fault> {
        let available = self.backend.node().available_memory()?.total();
        if let Some(reason) = case.does_not_fit(self.limits.memory, available) {
            return Ok(CaseOutcome::Skipped(reason));
        }
        let mut repeats = Vec::new();
        for _ in 0..self.repeats {
            match self.repeat(runtime, case) {
                Ok(figures) => repeats.push(figures),
                Err(fault) => return Ok(CaseOutcome::Failed(fault.of_arm()?)),
            }
        }
        let (medians, agreement) = judge(&repeats);
        Ok(CaseOutcome::Measured(medians, agreement))
    }

    fn repeat(&self, runtime: &str, case: Case) -> Result<Figures, Fault> {
        let node = self.backend.node();
        let clock = self.backend.clock();
        let command = holder::command(case.hold, case.fill, FILL_TIMEOUT * (case.containers + 1));
        let spec = SandboxSpec::new(self.run, self.image, runtime, self.limits, command);
        let without_any = settled(self.backend)?;
        let mut containers = Vec::new();
        for _ in 0..case.containers {
            containers.push(self.backend.create(&spec)?);
        }
        let ids: Vec<_> = containers.iter().map(|container| container.id().to_owned()).collect();

        // A session's sandbox runs from its creation, where a container takes no memory yet.
        let runs_already = containers.iter().any(|it| it.state().is_ok_and(|it| it.running));
        let before = if runs_already { without_any } else { settled(self.backend)? };
        let mut holders = Vec::new();
        for container in &containers {
            holders.push(Holder::start(&**container, clock)?);
        }
        for holder in &mut holders {
            holder.wait_until_held(FILL_TIMEOUT)?;
        }
        let during = settled(self.backend)?;

        let each = |bytes: u64| bytes as f64 / f64::from(case.containers);
        let mut figures = Figures {
            reported_fall: each(before.reported) - each(during.reported),
            fall: each(before.total()) - each(during.total()),
            ..Figures::default()
        };
        for container in &containers {
            let memory = attribute(node, &**container)?;
            let not_found = |cause| Failure::new(FailureKind::Lookup, cause);
            figures.footprint += each(memory.known(memory.footprint).map_err(not_found)?);
            figures.pss += each(memory.known(memory.pss).map_err(not_found)?);
        }
        drop(holders);
        containers.into_iter().try_for_each(|container| container.remove())?;
        node.settle(&ids, EXIT_TIMEOUT)?;
        Ok(figures)
    }
}

impl Case {
    fn does_not_fit(self, limit: Option<ByteSize>, available: u64) -> Option<String> {
        let each = self.hold + HEADROOM;
        let all = each * self.containers;
        match limit {
            Some(limit) if self.hold.0 > 0 && limit < each => {
                Some(format!("the memory limit of {limit} is too low"))
            }
            _ => (available < all.0).then(|| format!("it needs {all} of available memory")),
        }
    }
}

/// The available memory once it has stopped moving, or has had its time to.
fn settled(backend: &dyn Backend) -> Result<Available, Fault> {
    let node = backend.node();
    let clock = backend.clock();
    let start = clock.now();
    let mut last = node.available_memory()?;
    loop {
        clock.sleep(interrupt::POLL)?;
        let now = node.available_memory()?;
        if now.total().abs_diff(last.total()) <= STEADY.0 || clock.since(start) > SETTLE_TIMEOUT {
            return Ok(now);
        }
        last = now;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sizes are MiB.
    fn verdict(footprint: f64, falls: &[f64]) -> Agreement {
        let mib = ByteSize::mib(1).0 as f64;
        let repeat = |fall: &f64| Figures {
            footprint: footprint * mib,
            fall: fall * mib,
            ..Figures::default()
        };
        judge(&Vec::from_iter(falls.iter().map(repeat))).1
    }

    #[test]
    fn a_footprint_agrees_within_a_tenth_or_five_mib() {
        for (footprint, fall) in [(4.0, 8.9), (270.0, 299.0), (328.0, 299.0)] {
            assert_eq!(verdict(footprint, &[fall]), Agreement::Agrees);
        }
        for (footprint, fall) in [(4.0, 9.1), (268.0, 299.0), (4.0, -2.0)] {
            assert_eq!(verdict(footprint, &[fall]), Agreement::Differs);
        }
    }

    #[test]
    fn one_disturbed_repeat_changes_nothing_but_a_lucky_median_proves_nothing() {
        assert_eq!(verdict(4.0, &[5.0, 900.0, 6.0, 4.0, 5.0]), Agreement::Agrees);
        assert_eq!(verdict(4.0, &[-40.0, 900.0, 60.0, 4.0, -9.0]), Agreement::TooNoisy);
    }

    #[test]
    fn a_case_that_would_exhaust_the_limit_or_the_host_is_skipped() {
        let case = CASES[3];
        let gib = ByteSize::gib;
        assert_eq!(case.does_not_fit(Some(gib(2)), gib(4).0), None);
        assert!(case.does_not_fit(Some(gib(1)), gib(4).0).unwrap().contains("limit"));
        assert!(case.does_not_fit(None, gib(2).0).unwrap().contains("available"));
    }
}
