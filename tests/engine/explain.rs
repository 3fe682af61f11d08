//! `bench run --explain`, under runc and gVisor.

use crate::lab::Lab;
use crate::support::{assert_has, exits, fixture};

/// The gap that the test makes, so that it does not depend on what a release of gVisor lacks.
const NO_IOPRIO_SET: &str = r#"{"defaultAction": "SCMP_ACT_ALLOW",
    "syscalls": [{"names": ["ioprio_set"], "action": "SCMP_ACT_ERRNO"}]}"#;

const COMPUTING: &str = r#"
[[workloads]]
name = "computing"
kind = "steps"
image = "tiny"
rounds = 1
timeout = "2m"
steps = [{ name = "count", run = "awk 'BEGIN { for (i = 0; i < 1500000; i++); }'" }]
"#;

/// One run, since its workloads share their probes. Only what the counts decide is asserted: each
/// workload does tens of times more of its own cause than of any other.
#[test]
#[ignore = "takes two minutes"]
fn each_known_cause_comes_first_and_a_fallback_is_named_and_not_priced() {
    let lab = Lab::new(&std::fs::read_to_string(fixture("explain/causes.toml")).unwrap());
    lab.edit("cpus = 1\n", "");
    lab.write("gap.json", NO_IOPRIO_SET);
    let confined = "args = ['--network=none', '--oci-seccomp']\ncontainer.seccomp = 'gap.json'";
    lab.edit("args = [\"--network=none\"]", confined);
    let options = ["--explain", "--strict", "--engine=private", "--allow-privileges"];
    let printed = exits(0, &mut lab.run_command(&options)).stdout;
    assert_has(&printed, "ioprio_set");

    let report = lab.report("json").json();
    let explanations = report["explanations"].as_array().unwrap();
    let (fallback, known) = explanations.split_last().unwrap();
    assert_eq!(known.len(), 7);
    for found in known {
        assert_eq!(found["runtime"], "runsc");
        assert_eq!(found["causes"][0]["cause"], found["workload"], "{found:#}");
        for doubt in ["problems", "unmeasured", "left_out"] {
            assert!(found[doubt].as_array().unwrap().is_empty(), "{found:#}");
        }
    }
    assert_eq!(known[0]["causes"][0]["count"], 42, "the shell, seq and 40 times true");
    assert!(known[6]["causes"][0]["count"].as_u64().unwrap() > 250, "{:#}", known[6]);

    let details = fallback["missing_call_details"].as_array().unwrap();
    let missing = details.iter().find(|missing| missing["call"] == "ioprio_set").unwrap();
    assert_eq!(missing["steps"][0], "probe");
    assert!(fallback["unexplained"].as_f64().unwrap() > 1.0, "{fallback:#}");

    assert_eq!(lab.stored().samples.len(), 2 * explanations.len());
    assert_eq!(lab.leftovers(), "");
}

/// However busy the host is, a fifth of a CPU is used up in most periods.
#[test]
fn each_arm_is_told_how_long_its_cpu_limit_throttled_it() {
    let lab = Lab::new(COMPUTING);
    lab.edit("cpus = 1\n", "cpus = 0.2\n");
    let printed = exits(0, &mut lab.run_command(&["--explain", "--strict"])).stdout;
    assert_has(&printed, "throttled");

    let report = lab.report("json").json();
    let found = &report["explanations"][0];
    let runtime = found["throttled"]["runtime"].as_f64().unwrap();
    let baseline = found["throttled"]["baseline"].as_f64().unwrap();
    assert!(runtime > 0.1 && baseline > 0.1, "{found:#}");
    let causes = found["causes"].as_array().unwrap();
    let throttling = causes.iter().find(|part| part["cause"] == "throttling").unwrap();
    assert!((throttling["seconds"].as_f64().unwrap() - (runtime - baseline)).abs() < 1e-9);
    assert_eq!(lab.leftovers(), "");
}
