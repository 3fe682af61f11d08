//! Another shell ran the steps in place of bash. That is the image's fault, or else one arm's.

use crate::analysis::{Warning, WarningKind};
use crate::model::{Reading, Sample};

pub struct StandIn<'a> {
    pub shell: &'a str,
    /// The arm, if the image's bash ran in another.
    at_fault: Option<&'a str>,
}

impl<'a> StandIn<'a> {
    /// `None` unless the sample's shell is known and was not bash. `variant` has every arm's samples.
    pub fn of(sample: &'a Sample, variant: &[&Sample]) -> Option<Self> {
        let shell = shell_of(sample).filter(|shell| *shell != "bash")?;
        let image_has_bash = variant.iter().any(|other| shell_of(other) == Some("bash"));
        Some(Self { shell, at_fault: image_has_bash.then_some(&sample.arm) })
    }

    fn cause(&self) -> String {
        match self.at_fault {
            Some(arm) => format!("{arm} could not start the image's bash"),
            None => "the image has no bash".into(),
        }
    }

    /// For commands that are not known to need bash.
    pub fn may_matter(&self) -> Warning {
        WarningKind::PartialReplay.says(format!(
            "Any commands that were written for bash may have done other work: {}, so {} ran the \
             commands.",
            self.cause(),
            self.shell
        ))
    }

    /// Exit codes cannot show this: to dash, `make &>log` starts a job in the background and
    /// succeeds.
    pub fn is_unfaithful(&self) -> Warning {
        let fix = match self.at_fault {
            Some(_) => "Check that its sandbox may read and run bash.",
            None => "Use an image that has bash.",
        };
        WarningKind::Fidelity.says(format!(
            "This replay is not faithful, so no verdict is given: its commands were written for \
             bash, and {}, so {} ran them. {fix}",
            self.cause(),
            self.shell
        ))
    }
}

fn shell_of(sample: &Sample) -> Option<&str> {
    sample.reading.notes.get(Reading::SHELL).map(String::as_str)
}
