//! What stands behind admission's refusal of a pod, and the flag that gets past it. No I/O.
//!
//! Every plugin refuses with the same status, so only its message tells which one it was. A message
//! that is not recognised is passed on whole, like the others.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::quantity;
use super::spec::{CPU_REQUEST, SMALL_CPUS, SMALL_DISK, SMALL_MEMORY};
use crate::model::Obstacle;
use crate::protocol::Limits;

const MIB: f64 = 1024.0 * 1024.0;
const ELSEWHERE: &str = "choose another --namespace";
pub const NAME_A_CLASS: &str =
    "set the arm's `runtime` to a name that `kubectl get runtimeclass` lists";

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

static OPENING: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^pods "[^"]*" is forbidden: "#));
static BOUND: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(maximum|minimum) (\S+) usage per \w+ is ([\d.]*\d[a-zA-Z]*)(, but request)?")
});
static EXCESS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"requested: (\S+), used: (\S+), limited: (\S+)"));

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Barrier {
    LimitRange,
    Quota,
    PodSecurity,
    NoSuchClass,
    Rights,
    /// Such as a webhook.
    Other,
}

impl Barrier {
    pub fn of(message: &str) -> Self {
        let says = |words| message.contains(words);
        if BOUND.is_match(message) || says("max limit to request ratio") {
            Self::LimitRange
        } else if says("exceeded quota: ") || says("failed quota: ") {
            Self::Quota
        } else if says("violates PodSecurity") {
            Self::PodSecurity
        } else if says("pod rejected: RuntimeClass") {
            Self::NoSuchClass
        } else if says("cannot create resource") {
            Self::Rights
        } else {
            Self::Other
        }
    }
}

/// Whether a LimitRange wants a pod to reserve more of its limits.
pub fn wants_higher_requests(message: &str) -> bool {
    let is_low_request = |bound: regex::Captures| &bound[1] == "minimum" && bound.get(4).is_some();
    message.contains("max limit to request ratio")
        || BOUND.captures_iter(message).any(is_low_request)
}

/// `limits` are those of the pod that was refused.
pub fn explain(message: &str, limits: &Limits) -> Obstacle {
    let said = OPENING.replace(message, "");
    let (who, fix) = match Barrier::of(message) {
        Barrier::LimitRange => ("the namespace's LimitRange", within_range(message)),
        Barrier::Quota => ("the namespace's quota", within_quota(message, limits)),
        Barrier::PodSecurity => (
            "the namespace's Pod Security level",
            Some("leave `capabilities`, `seccomp` and a root `user` out of the protocol".into()),
        ),
        Barrier::NoSuchClass => return Obstacle::new(said, NAME_A_CLASS),
        Barrier::Rights => {
            return Obstacle::new(said, "give yourself the Role in deploy/role.yaml");
        }
        Barrier::Other => ("the cluster's admission", None),
    };
    let fix = fix.map_or(ELSEWHERE.into(), |fix| format!("{fix}, or {ELSEWHERE}"));
    Obstacle::new(format!("{who} refuses the pod: {said}"), fix)
}

fn within_range(message: &str) -> Option<String> {
    let mut allowed = Allowed::default();
    for bound in BOUND.captures_iter(message) {
        let amount = quantity::parse(&bound[3].into())?;
        // A size is written in whole MiB, which must not fall below a minimum.
        let is_least_size = &bound[1] == "minimum" && &bound[2] != "cpu";
        allowed.note(&bound[2], if is_least_size { (amount / MIB).ceil() * MIB } else { amount });
    }
    allowed.fix()
}

fn within_quota(message: &str, limits: &Limits) -> Option<String> {
    let Some(excess) = EXCESS.captures(message) else {
        return message.contains("must specify").then(|| "set --cpus and --memory".into());
    };
    let [requested, used, limited] = [1, 2, 3].map(|list| amounts(&excess[list]));
    let memory = limits.memory.map(|memory| memory.0 as f64);
    let mut allowed = Allowed::default();
    for (name, requested) in requested {
        // The witness of the network's test runs beside each pod, and needs its share.
        let (resource, own, spared) = match name {
            "limits.cpu" => ("cpu", limits.cpus, SMALL_CPUS),
            "requests.cpu" | "cpu" => ("cpu", Some(CPU_REQUEST), SMALL_CPUS),
            "limits.memory" | "requests.memory" | "memory" => {
                ("memory", memory, SMALL_MEMORY.0 as f64)
            }
            "limits.ephemeral-storage" => {
                ("ephemeral-storage", Some(limits.disk.0 as f64), SMALL_DISK.0 as f64)
            }
            _ => return Some("make room in it".into()),
        };
        // What was requested may include a class's overhead, so only the excess is taken off.
        let over = requested + used.get(name)? - limited.get(name)?;
        match own? - over - spared {
            fits if fits >= spared / 2.0 => allowed.note(resource, fits),
            _ => return Some("make room in it".into()),
        }
    }
    allowed.fix()
}

/// From a list such as `limits.cpu=2,pods=1`.
fn amounts(list: &str) -> BTreeMap<&str, f64> {
    let pairs = list.split(',').filter_map(|pair| pair.split_once('='));
    pairs.filter_map(|(name, amount)| Some((name, quantity::parse(&amount.into())?))).collect()
}

/// The limits with which a pod would be admitted, by resource.
#[derive(Default)]
struct Allowed(BTreeMap<String, f64>);

impl Allowed {
    fn note(&mut self, resource: &str, amount: f64) {
        let least = self.0.entry(resource.to_owned()).or_insert(amount);
        *least = least.min(amount);
    }

    fn fix(&self) -> Option<String> {
        let cpus = self.0.get("cpu").map(|cpus| format!("--cpus {}", (cpus * 1e3).round() / 1e3));
        let memory = self.0.get("memory").map(|bytes| format!("--memory {}", size(*bytes)));
        let flags = cpus.into_iter().chain(memory).join(" ");
        let flags = (!flags.is_empty()).then(|| format!("add {flags}"));
        let disk = self
            .0
            .get("ephemeral-storage")
            .map(|bytes| format!("set limits.disk to {} in a copy of the protocol", size(*bytes)));
        Some(flags.into_iter().chain(disk).join(" and ")).filter(|fix| !fix.is_empty())
    }
}

/// As `--memory` takes it, and never above `bytes`.
fn size(bytes: f64) -> String {
    let mib = (bytes / MIB).floor();
    if mib % 1024.0 == 0.0 { format!("{}GiB", mib / 1024.0) } else { format!("{mib}MiB") }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::protocol::Protocol;

    /// For a pod of 2 CPUs and 2 GiB.
    fn fix(message: &str) -> String {
        let fix = explain(message, &Protocol::shipped_default().unwrap().limits).fix;
        fix.trim_end_matches(ELSEWHERE).trim_end_matches(", or ").to_owned()
    }

    #[test]
    fn a_limit_range_gives_the_flags_that_keep_within_it() {
        for (message, expected) in [
            (
                "[maximum cpu usage per Container is 1, but limit is 2, maximum memory usage per \
                 Container is 1Gi, but limit is 2147483648]",
                "add --cpus 1 --memory 1GiB",
            ),
            ("maximum cpu usage per Pod is 1500m.  No limit is specified", "add --cpus 1.5"),
            ("maximum memory usage per Pod is 1G, but limit is 2Gi", "add --memory 953MiB"),
            ("minimum memory usage per Pod is 3G, but request is 2Gi", "add --memory 2862MiB"),
            (
                "maximum ephemeral-storage usage per Container is 1Gi, but limit is 4Gi",
                "set limits.disk to 1GiB in a copy of the protocol",
            ),
        ] {
            assert_eq!((Barrier::of(message), &*fix(message)), (Barrier::LimitRange, expected));
        }
    }

    #[test]
    fn a_quota_gives_what_is_left_less_the_overhead_and_the_witness() {
        for (rest, expected) in [
            ("limits.cpu=2, used: limits.cpu=3, limited: limits.cpu=4", "add --cpus 0.75"),
            ("limits.cpu=2250m, used: limits.cpu=3, limited: limits.cpu=4", "add --cpus 0.5"),
            (
                "limits.memory=2Gi,requests.memory=2Gi, used: limits.memory=0,requests.memory=512Mi, \
                 limited: limits.memory=1Gi,requests.memory=1Gi",
                "add --memory 384MiB",
            ),
            ("limits.cpu=2, used: limits.cpu=4, limited: limits.cpu=4", "make room in it"),
            ("pods=1, used: pods=4, limited: pods=4", "make room in it"),
        ] {
            assert_eq!(fix(&format!("exceeded quota: q, requested: {rest}")), expected);
        }
    }

    #[test]
    fn only_a_low_request_is_mended_by_reserving_more() {
        assert!(wants_higher_requests("minimum cpu usage per Pod is 1, but request is 250m"));
        assert!(wants_higher_requests("cpu max limit to request ratio per Container is 2, but"));
        assert!(!wants_higher_requests("maximum cpu usage per Pod is 1, but request is 2"));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(17),
            ..ProptestConfig::with_cases(128)
        })]

        #[test]
        fn whatever_the_cluster_says_is_passed_on_with_a_fix(
            message in "(exceeded quota: |requested: |, used: |, limited: |cpu=|maximum cpu usage per Pod is |[0-9é.,m]){0,12}",
        ) {
            let obstacle = explain(&message, &Protocol::shipped_default().unwrap().limits);
            prop_assert!(obstacle.reason.ends_with(&message) && obstacle.fix.ends_with(ELSEWHERE));
        }
    }
}
