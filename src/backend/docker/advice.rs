//! Why an arm's probe failed, and what helps.

use std::path::Path;
use std::process::{Command, Stdio};

use itertools::Itertools;

use crate::backend::{Ability, Registered};
use crate::base::text;
use crate::kata;
use crate::model::{ArmFacts, EngineFacts, Failure, GvisorNetwork, Isolation, NotMeasured};
use crate::protocol::{Arm, Limits, lookalike};

/// An arm that did not start, as it was set up.
pub(super) struct Attempt<'a> {
    pub arm: &'a Arm,
    pub registered: &'a Registered,
    pub engine: &'a EngineFacts,
    pub limits: &'a Limits,
}

/// What runtimes say when they cannot start, and what helps however the arm is set up.
const FIXES: &[(&str, &str)] = &[
    ("hybrid mode", "boot the host with cgroup v2 alone (systemd.unified_cgroup_hierarchy=1)"),
    ("/dev/kvm", "enable hardware virtualisation, or nested virtualisation if this host is a VM"),
    ("/dev/vhost-net", "sudo modprobe vhost_net"),
    (
        "vsock: failed to connect",
        "Kata's VM did not answer in time. On a slow or nested host, raise `reconnect_timeout_ms` \
         in Kata's configuration; `journalctl -t kata` has its log",
    ),
    ("unknown platform", "choose another platform, or install a gVisor that has this one"),
    ("range of cpus is from", "lower the CPU limit with --cpus"),
];

const NETSTACK_SYMPTOM: &str = "network enabled in root network namespace";
const NETSTACK_FIX: &str = "install gVisor 20240807 or newer, since older ones cannot start their \
    own network stack on this kernel (gVisor issue 10704)";

/// For an arm that starts, and has failed in the trial of an ability.
pub(super) fn fix_for(
    ability: Ability,
    arm: &ArmFacts,
    failure: &Failure,
    experimental: bool,
) -> &'static str {
    match (ability, arm.identity.isolation, arm.gvisor_network()) {
        _ if failure.output.contains(NETSTACK_SYMPTOM) => NETSTACK_FIX,
        (Ability::Pause, ..) => {
            "make `docker pause` work for this runtime; Docker's log has the details"
        }
        (Ability::Checkpoint, Some(Isolation::Kata), _) => {
            "leave this workload out, since Kata has no checkpoints"
        }
        (Ability::Checkpoint, ..) if !experimental => {
            "run as root with `--engine private`, or set \"experimental\": true in Docker's daemon.json"
        }
        (Ability::Checkpoint, ..) if failure.output.contains("already exists") => {
            "run as root on the engine's host, where bench can avoid this fault of Docker's"
        }
        (Ability::Checkpoint, ..) if failure.output.contains("/proc/0/ns/net") => {
            "set `limits.network` to \"none\", or use a Docker before 28. This one restores no \
             container that has a network (containerd issue 12141)"
        }
        (Ability::Checkpoint, Some(Isolation::Namespaces), _) => {
            "install a criu that is new enough for this kernel, on the engine's PATH"
        }
        (Ability::Checkpoint, ..) if failure.output.contains("when using hostinet") => {
            "install gVisor 20260721 or newer, or remove \"--network=host\", with which older \
             releases cannot save a sandbox"
        }
        (Ability::Checkpoint, ..) => {
            "make `docker checkpoint create` and `docker start --checkpoint` work for this runtime"
        }
        (Ability::ReachPeer, _, Some(GvisorNetwork::None)) => {
            "use an arm with \"--network=sandbox\" or \"--network=host\", since \"--network=none\" leaves only a loopback"
        }
        (Ability::ReachPeer, ..) => {
            "check that this runtime and the baseline give a container a network. Your own Docker \
             must let containers on one bridge reach each other, and `--engine private` needs the \
             kernel's macvlan"
        }
    }
}

impl Attempt<'_> {
    pub(super) fn explain(&self, failure: &Failure) -> NotMeasured {
        let arm = self.arm;
        let said = text::abridge(&failure.output, 600);
        let reason = if said.is_empty() {
            failure.cause.clone()
        } else {
            format!("{}: {said}", failure.cause)
        };
        if self.engine.local
            && arm.isolation == Isolation::Kata
            && let Some(missing) = kata::diagnose_host(arm)
        {
            let reason = format!("{}; {reason}", missing.reason);
            return NotMeasured::arm(&arm.name, reason, missing.fix);
        }
        self.refused_flag()
            .unwrap_or_else(|| NotMeasured::arm(&arm.name, reason, self.fix(&failure.output)))
    }

    /// Docker drops what a runtime says about its flags, so the program itself is asked.
    fn refused_flag(&self) -> Option<NotMeasured> {
        let program = self.registered.file.as_deref()?;
        if !ask(program, &["--version"])?.0 {
            return None;
        }
        let (flag, said) = flags(&self.registered.args).find_map(|flag| {
            let words = flag.iter().map(String::as_str).chain(["--version"]).collect_vec();
            let (accepted, said) = ask(program, &words)?;
            (!accepted).then(|| (flag.join(" "), said))
        })?;
        let complaint = said.lines().next().filter(|line| !line.starts_with("Usage"));
        let reason = format!(
            "{} does not accept `{flag}`{}{}",
            self.registered.path.as_deref()?,
            complaint.map(|line| format!(" ({})", text::abridge(line, 200))).unwrap_or_default(),
            lookalike::remark(&flag)
        );
        let listing = if self.arm.isolation == Isolation::Gvisor { "flags" } else { "--help" };
        let fix = match ask(program, &[listing]).and_then(|(_, help)| nearest_flag(&flag, &help)) {
            Some(near) => format!("write `--{near}` in {}", self.place_of_flags()),
            None => format!(
                "correct it in {}, or install a release that has it; `{} {listing}` lists the flags",
                self.place_of_flags(),
                program.display()
            ),
        };
        Some(NotMeasured::arm(&self.arm.name, reason, fix))
    }

    fn place_of_flags(&self) -> &'static str {
        if self.engine.private {
            "the arm's `args`"
        } else {
            "the runtime's runtimeArgs in daemon.json"
        }
    }

    fn fix(&self, output: &str) -> String {
        let output = output.to_lowercase();
        let network = &self.limits.network;
        if output.contains(NETSTACK_SYMPTOM) {
            return self.fix_for_gvisors_network();
        }
        if output.contains(&format!("network {} not found", network.to_lowercase())) {
            let own = if self.engine.private { ", or use `--engine system`" } else { "" };
            return format!(
                "set `limits.network` to one that the engine has, such as \"bridge\"{own}"
            );
        }
        if let Some((_, fix)) = FIXES.iter().find(|(symptom, _)| output.contains(symptom)) {
            return (*fix).to_owned();
        }
        match &self.registered.path {
            _ if self.arm.isolation == Isolation::Kata => {
                "mend what `journalctl -t kata` shows, which is Kata's own log".into()
            }
            Some(path) if self.engine.local && self.registered.file.is_none() => {
                format!("install {path}, which Docker has registered for this runtime")
            }
            _ if self.engine.private => {
                "check that the arm's `path` is a container runtime, and that its `args` suit it"
                    .into()
            }
            _ => format!(
                "make `docker run --rm --runtime {} IMAGE true` work; Docker's log has the details",
                self.registered.name
            ),
        }
    }

    /// Before release 20240807, gVisor's own network stack does not start on newer kernels.
    fn fix_for_gvisors_network(&self) -> String {
        let place = self.place_of_flags();
        let asks_for_stack = flags(&self.registered.args)
            .any(|flag| flag.join("=").trim_start_matches('-') == "network=sandbox");
        if self.limits.network != "none" || asks_for_stack {
            return format!(
                "{NETSTACK_FIX}; or put \"--network=host\" in {place}, which uses the host's stack"
            );
        }
        let other = if self.engine.private { "" } else { ", or use `--engine private`" };
        format!("add \"--network=none\" to {place}{other}")
    }
}

/// Each flag with its value, where that is a word of its own.
fn flags(args: &[String]) -> impl Iterator<Item = &[String]> {
    args.chunk_by(|flag, next| {
        flag.starts_with('-') && !flag.contains('=') && !next.starts_with('-')
    })
}

/// Whether the program succeeded, and all that it printed.
fn ask(program: &Path, args: &[&str]) -> Option<(bool, String)> {
    let output = Command::new(program).args(args).stdin(Stdio::null()).output().ok()?;
    let said = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
    Some((output.status.success(), said))
}

/// The flag in `help` that `flag` is a misspelling of, with the same value.
fn nearest_flag(flag: &str, help: &str) -> Option<String> {
    const MOST_TYPOS: usize = 2;
    let flag = flag.trim_start_matches('-');
    let (name, value) = flag.split_at(flag.find(['=', ' ']).unwrap_or(flag.len()));
    let first_words = help.lines().filter_map(|line| line.split_whitespace().next());
    let known =
        first_words.filter(|word| word.starts_with('-')).map(|word| word.trim_matches(['-', ',']));
    let near = text::nearest(name, known)?;
    let typos = strsim::damerau_levenshtein(name, near);
    (1..=MOST_TYPOS).contains(&typos).then(|| format!("{near}{value}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fix(network: &str, args: &[&str], private: bool, output: &str) -> String {
        let mut protocol = crate::protocol::Protocol::shipped_default().unwrap();
        protocol.limits.network = network.into();
        let args = args.iter().map(|&arg| arg.into()).collect();
        let registered = Registered { name: "runsc".into(), args, ..Default::default() };
        let engine = EngineFacts { private, ..Default::default() };
        let arm = &protocol.arms[1];
        let limits = &protocol.limits;
        Attempt { arm, registered: &registered, engine: &engine, limits }.fix(output)
    }

    #[test]
    fn nobody_who_asked_for_a_network_is_told_to_turn_it_off() {
        let output = "cannot run with network enabled in root network namespace";
        for (network, args) in [("bridge", &[][..]), ("none", &["--network", "sandbox"])] {
            let fix = fix(network, args, true, output);
            assert!(fix.contains("20240807") && !fix.contains("none"), "{fix}");
        }
        assert_eq!(fix("none", &[], true, output), "add \"--network=none\" to the arm's `args`");
        assert!(fix("none", &[], false, output).contains("daemon.json"));
    }

    #[test]
    fn the_hosts_network_is_blamed_for_a_checkpoint_only_if_gvisor_says_so() {
        let mut arm = crate::synthetic::run(&["runsc"]).manifest.arms.remove(0);
        arm.path = Some("runsc".into());
        arm.args = vec!["--network=host".into()];
        let refusal = "checkpoint not supported when using hostinet";
        for (said, is_blamed) in [(refusal, true), ("no space left", false)] {
            let failure = Failure::new(crate::model::FailureKind::Runtime, "").with_output(said);
            let fix = fix_for(Ability::Checkpoint, &arm, &failure, true);
            assert_eq!(fix.contains("--network=host"), is_blamed, "{fix}");
        }
    }

    #[test]
    fn a_log_file_that_is_missing_does_not_mean_that_the_program_is() {
        let fix = fix("none", &[], false, "open log.json: no such file or directory");
        assert!(fix.starts_with("make `docker run"), "{fix}");
    }

    #[test]
    fn a_flag_is_suggested_only_for_a_near_miss() {
        let help = "  -directfs\n    \tuse it\n  --root value\n";
        assert_eq!(nearest_flag("--direct-fs=false", help).unwrap(), "directfs=false");
        assert_eq!(nearest_flag("--directfs=maybe", help), None);
        assert_eq!(nearest_flag("--quite-new", help), None);
    }
}
