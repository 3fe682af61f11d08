//! `--allow-privileges` and `--allow-host-commands`. A protocol or a sandbox's file may be a
//! stranger's, so it gets no privilege and runs nothing on the host unasked.

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::output;
use crate::base::text::quoted;
use crate::protocol::Arm;

#[derive(Clone, Copy, clap::Args)]
pub struct PrivilegesArg {
    /// Give containers the added capabilities and the seccomp profile that the protocol asks for
    #[arg(long)]
    allow_privileges: bool,
    /// Run on this host the commands of a session's file that is not built in
    #[arg(long)]
    allow_host_commands: bool,
}

impl PrivilegesArg {
    /// Prints what is asked for, and fails unless it is allowed. `arms` are from `choose_arms`.
    pub fn check(self, arms: &[Arm]) -> Result<()> {
        describe(arms).iter().for_each(|asked| output::note(asked));
        ensure!(
            self.allow_privileges || privileges(arms).is_none(),
            "these can let a container take over this host, so nothing was started. If you trust \
             the protocol, its images and its commands, add --allow-privileges"
        );
        ensure!(
            self.allow_host_commands || host_commands(arms).is_none(),
            "these commands would run on this host, outside any sandbox, so nothing was started. \
             If you trust them, add --allow-host-commands"
        );
        Ok(())
    }

    /// For a command that is printed for the user to run next.
    pub fn as_typed(self) -> String {
        let flags = [
            (self.allow_privileges, " --allow-privileges"),
            (self.allow_host_commands, " --allow-host-commands"),
        ];
        flags.into_iter().filter_map(|(is_given, flag)| is_given.then_some(flag)).collect()
    }
}

/// All that these arms may do only with a flag.
pub fn describe(arms: &[Arm]) -> Option<String> {
    let asked = [privileges(arms), host_commands(arms)].into_iter().flatten().join("\n");
    (!asked.is_empty()).then_some(asked)
}

/// Each word as a shell would need it, with nothing left out and no line of its own making.
fn host_commands(arms: &[Arm]) -> Option<String> {
    let line =
        |words: &[String]| words.iter().map(|word| quoted(word).replace('\n', "\\n")).join(" ");
    let mut lines = Vec::new();
    let files = arms.iter().filter_map(|arm| arm.sandbox.as_ref());
    for file in files.filter(|file| !file.is_built_in()).dedup() {
        let Some(session) = file.session() else { continue };
        let source = line(std::slice::from_ref(&file.source));
        lines.push(format!("{source} runs these on this host, which needs --allow-host-commands:"));
        let variables = session.env.iter().map(|(name, value)| format!("{name}={value}"));
        let variables = variables.collect_vec();
        let settings = [
            ("run_as", session.run_as.as_slice()),
            ("env", &variables),
            ("tools", &file.common.tools),
            ("options", &session.options),
            ("mount", &session.mount),
        ];
        for (key, words) in settings.into_iter().chain(session.commands()) {
            lines.extend((!words.is_empty()).then(|| format!("  {key}: {}", line(words))));
        }
    }
    (!lines.is_empty()).then(|| lines.join("\n"))
}

/// A line for each arm that asks for any.
fn privileges(arms: &[Arm]) -> Option<String> {
    let mut lines = Vec::new();
    for arm in arms {
        let privileges = arm.container.privileges();
        if !privileges.is_empty() {
            lines.push(format!("  {}: {}", arm.name, privileges.iter().join(", ")));
        }
    }
    let title = "The protocol asks for privileges, which need --allow-privileges:";
    (!lines.is_empty()).then(|| format!("{title}\n{}", lines.join("\n")))
}
