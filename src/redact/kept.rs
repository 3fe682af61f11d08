//! All that a redacted run keeps. `docs/reports.md` has the same lists, and a test compares them.

use crate::model::Keep::{Message, Presence, Prose, StandIn, Whole};
use crate::model::KeepRule;

#[rustfmt::skip]
pub(super) const MANIFEST: &[KeepRule] = &[
    ("", Whole, "format bench_version started protocol_hash leaves_out_workloads planned redacted"),
    ("", Prose, "id"),
    ("", StandIn, "deviations"),
    ("build", Whole, "profile opt_level compiler target"),
    ("images", Whole, "*"),
    ("repos", Whole, "*"),
    ("host", Whole, "os kernel architecture cpu cpus memory_bytes swap_bytes virtual_machine \
        cgroups file_system governor on_battery emulated"),
    ("pool", Whole, "kernel architecture cpu cpus memory_bytes swap_bytes virtual_machine cgroups \
        governor on_battery emulated"),
    ("backends", Whole, "name version"),
    ("backends.capabilities", Whole, "*"),
    ("backends.settings", Whole, "engine storage_driver cgroup_driver pod_security_level \
        pod_network"),
    ("backends.images", Whole, "*"),
    ("engine", Whole, "private version api_version storage_driver image_store cgroup_driver local"),
    ("engine", Message, "reason"),
    ("engine", Presence, "data_root"),
    ("engine.cluster", Whole, "restricted network_closed"),
    ("engine.cluster", Presence, "context namespace selector registry agent_image"),
    ("engine.cluster.nodes", Whole, "kernel architecture cpu cpus memory_bytes swap_bytes \
        virtual_machine cgroups governor on_battery emulated"),
    ("arms", Whole, "name backend runtime sha256 configuration_sha256 released unenforced"),
    ("arms", Prose, "version start_delay"),
    ("arms", StandIn, "path args"),
    ("arms.programs", Whole, "role sha256"),
    ("arms.programs", StandIn, "path"),
    ("arms.declared_overhead", Whole, "cpus memory_bytes"),
    ("arms.pod", Whole, "user added_containers volume"),
    ("arms.pod.limits", Whole, "cpus memory_bytes disk_bytes"),
    ("arms.identity", Whole, "isolation variant"),
    ("arms.identity", Message, "evidence"),
    ("arms.guest", Whole, "kernel nproc memory_bytes interfaces applies_profile"),
    ("arms.proof", Whole, "floor new_namespaces own_proc seccomp_filters landlock_layers \
        write_outside forbids passed"),
    ("not_measured", Whole, "runtime workload"),
    ("not_measured", Message, "reason fix"),
    ("registration.entries", Whole, "time hash outdates"),
    ("registration.entries", Prose, "reason"),
    ("registration.entries.changes", StandIn, "field old new"),
    ("plan.stages", Whole, "workload arms warmup_rounds rounds several_samples"),
    ("plan.stages.variants", Whole, "*"),
    ("plan.stages.order", Whole, "listed format1-seed"),
    ("protocol", Whole, "format baseline control"),
    ("protocol", StandIn, "workloads"),
    ("protocol", Prose, "name question note"),
    ("protocol.limits", Whole, "cpus memory swap pids network disk disk_reserve output_tail"),
    ("protocol.container", Whole, "capabilities user_namespaces"),
    ("protocol.container", StandIn, "user seccomp"),
    ("protocol.container.env", StandIn, "*"),
    ("protocol.schedule", Whole, "version seed warmup_rounds page_cache settle_timeout pause \
        engine_timeout give_up_after"),
    ("protocol.statistics", Whole, "seed resamples confidence resample min_samples \
        p95_min_samples slower_above comparable_within"),
    ("protocol.statistics.margins", Whole, "time memory cores"),
    ("protocol.warnings", Whole, "busy_share steal_share drift memory_gap release_age_days fidelity"),
    ("protocol.arms", Whole, "name isolation runtime platform hypervisor internetworking_model \
        virtio_fs_cache optional inside"),
    ("protocol.arms", StandIn, "path args"),
    ("protocol.arms", Presence, "kata_config"),
    ("protocol.arms.container", Whole, "capabilities user_namespaces"),
    ("protocol.arms.container", StandIn, "user seccomp"),
    ("protocol.arms.container.env", StandIn, "*"),
    ("protocol.arms.sandbox", Whole, "sha256 format shape needs image remote isolation"),
    ("protocol.arms.sandbox", Prose, "stands_for leaves_out"),
    ("protocol.arms.sandbox", Presence, "source"),
    ("protocol.arms.sandbox.expect", Whole, "*"),
    ("protocol.images.*", Whole, "id"),
    ("protocol.images.*", Presence, "recipe reference"),
    ("protocol.hypotheses", Whole, "name arms metric workload at_least below largest_in"),
    ("protocol.hypotheses", Prose, "statement"),
    ("protocol.hypotheses.labels", Whole, "*"),
    ("tuning", Whole, "start budget screening_seconds screened_steps all_steps"),
    ("tuning.candidates", Whole, "name status rounds screening_ratio"),
    ("tuning.candidates", StandIn, "reason"),
    ("tuning.candidates.settings", Whole, "name risk"),
    ("tuning.candidates.settings", Prose, "gives_up"),
    ("tuning.candidates.settings", StandIn, "changes"),
    ("fleet", Whole, "workload seed sample passed_over way storage fixed_timeout allow_unfaithful \
        awaits_image pull explain"),
    ("fleet.sessions", Whole, "commands"),
    ("fleet.sessions", StandIn, "name"),
];

/// Each kind lists its own settings.
pub(super) const WORKLOAD: &[KeepRule] = &[
    ("", Whole, "name kind image rounds looks decided_by warmup_rounds timeout optional"),
    ("", Prose, "description"),
];

#[rustfmt::skip]
pub(super) const SAMPLE: &[KeepRule] = &[
    ("", Whole, "workload arm round warmup attempt block block_size started image node"),
    ("labels", Whole, "*"),
    ("metrics.*", Whole, "value unit"),
    ("unmeasured", Prose, "*"),
    ("outcome", Whole, "status kind"),
    ("outcome", Message, "cause"),
    ("host", Whole, "load1 busy_before page_cache_bytes settled steal cpu_pressure \
        memory_pressure io_pressure"),
    ("steps", Whole, "name exit_code guest_seconds host_seconds cpu_seconds pipelines \
        pipelines_unknown left_running killed_at_logged_limit"),
    ("steps.evidence", Whole, "does_work is_logged against_log agent_lacked tests logged_tests \
        logged_test_seconds unlike_baseline"),
    ("steps.evidence.lack", Whole, "kind"),
    ("steps.evidence.lack", StandIn, "name"),
    ("units", Whole, "exit_codes seconds"),
    ("units.failed_parts", Whole, "pipeline part exit_code"),
    ("checks.*", Whole, "works detail"),
    ("sessions", Whole, "seconds cpu_seconds engine_cpu_seconds"),
    ("sessions.footprint", Whole, "peak tasks levels resting curve"),
    ("notes", Whole, "limit shell needed_shell denied"),
    ("notes", Prose, "reason disk"),
    ("notes", Presence, "first_error first_failure"),
    ("memory", Whole, "container pss footprint outside_pod page_cache"),
    ("memory", Prose, "incomplete"),
    ("memory.parts", Whole, "bytes"),
    ("memory.parts", Prose, "name reason"),
    ("memory.apart", Whole, "bytes"),
    ("memory.apart", Prose, "name reason"),
    ("memory.processes", Whole, "pid parent role pss counted"),
    ("memory.processes", Prose, "reasons"),
    ("memory.processes", StandIn, "cmdline"),
];

#[rustfmt::skip]
pub(super) const EVENT: &[KeepRule] = &[
    ("", Whole, "time event attempt done workload arm block seconds rounds node"),
    ("", Presence, "reason"),
    ("labels", Whole, "*"),
];

#[rustfmt::skip]
pub(super) const TRACE: &[KeepRule] = &[
    ("", Whole, "format model_written carries duration login_shell profile_once timeout"),
    ("steps", Whole, "kind exit_code failed pause background stops away seconds \
        seconds_at_most timed_out timeout login_shell"),
    ("steps", StandIn, "command"),
    ("steps", Presence, "path to content"),
    ("steps.edits", Whole, "at"),
    ("steps.edits", Presence, "old new"),
    ("skipped", Presence, "reason"),
];

#[rustfmt::skip]
pub(super) const STUDY: &[KeepRule] = &[
    ("", Whole, "format workload arms counted_in"),
    ("labels", Whole, "*"),
    ("passes.*.steps", Whole, "name exit_code"),
    ("passes.*.steps.counts", Whole, "worked failed"),
    ("passes.*.steps.counts", StandIn, "operations"),
    ("passes.*.steps.counts.amounts", Whole, "*"),
    ("passes.*.failure", Whole, "kind"),
    ("passes.*.failure", Presence, "cause"),
    ("throttled.*", Whole, "periods seconds"),
    ("probes.contents.*", Whole, "*"),
    ("probes.seconds.*", Whole, "*"),
    ("probes.host", Whole, "load1 busy_before page_cache_bytes steal cpu_pressure memory_pressure io_pressure"),
    ("probes.failures.*", Whole, "kind"),
    ("probes.failures.*", Presence, "cause"),
];

/// Its samples, those of its retries, and its trace have the lists above.
#[rustfmt::skip]
pub(super) const SESSION: &[KeepRule] = &[
    ("", Whole, "place"),
    ("not_replayed", Whole, "kind"),
    ("not_replayed", Presence, "reason fix"),
    ("setting", Whole, "way storage timeout"),
    ("setting.images", Whole, "*"),
    ("retries", Whole, "timeout memory finished"),
];

/// Settings of gVisor that change what is measured, and can hold nothing of the user's.
pub(super) const FLAGS: &str = "--network=none --network=sandbox --network=host \
    --platform=systrap --platform=ptrace --platform=kvm --overlay2=none --overlay2=root:self \
    --overlay2=root:memory --overlay2=all:self --overlay2=all:memory --overlay --directfs=true \
    --directfs=false --file-access=exclusive --file-access=shared \
    --file-access-mounts=exclusive --file-access-mounts=shared --dcache=20000 \
    --systrap-disable-fast-path=true --systrap-disable-syscall-patching=true";

/// The parts of a footprint that are named after neither a role nor a file.
#[rustfmt::skip]
pub(super) const PARTS: [&str; 5] =
    ["tmpfs and other shared memory", "huge pages", "page tables", "kernel stacks", "other kernel memory"];

/// Programs that anyone might run, so that their names say nothing of the user's project.
pub(super) const PROGRAMS: &str = "apt apt-get awk bash black bun bundle cargo cat cc chmod clang \
    cmake cp curl cut diff dotnet eslint find g++ gcc gem git go gradle grep head java javac jest \
    jq ln ls make mkdir mv mvn mypy ninja nl node npm patch perl php pip pip3 pnpm poetry prettier \
    pwd pytest python python3 rg rm rsync ruby ruff rustc sed sh sleep sort tail tar tee touch tox \
    tr tree tsc uniq unittest unzip uv vitest wc wget which xargs yarn";

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;
    use crate::model::Keep;
    use crate::protocol::kinds::KINDS;

    /// The lines of the manual's list for one file.
    fn listed(rules: &[KeepRule]) -> String {
        let mut lines = String::new();
        for (table, rules) in &rules.iter().chunk_by(|rule| rule.0) {
            let mut fields = Vec::new();
            for (_, keep, names) in rules {
                let mark = match keep {
                    Whole => "",
                    Prose | Message => "~",
                    StandIn | Keep::TraceName => "^",
                    Presence | Keep::Command => "?",
                };
                fields.extend(names.split_whitespace().map(|name| format!("{name}{mark}")));
            }
            let table = if table.is_empty() { "(top)" } else { table };
            let options =
                textwrap::Options::new(96).initial_indent("  ").subsequent_indent("      ");
            lines += &textwrap::fill(&format!("{table}: {}", fields.join(" ")), options);
            lines += "\n";
        }
        lines
    }

    #[test]
    fn the_manual_lists_exactly_what_is_kept() {
        let manual = include_str!("../../docs/reports.md");
        let files = [
            ("manifest.json", MANIFEST),
            ("samples.jsonl", SAMPLE),
            ("events.jsonl", EVENT),
            ("traces/NAME.json", TRACE),
            ("explain.jsonl", STUDY),
            ("sessions.jsonl", SESSION),
        ];
        let fields = files.map(|(file, rules)| format!("{file}\n{}", listed(rules))).concat();
        let mut workloads = format!("every workload\n{}", listed(WORKLOAD));
        for (name, facts, _) in KINDS {
            workloads += &format!("{name}\n{}", listed(facts.kept));
        }
        let words = manual.split_whitespace().join(" ");
        for list in [&fields, &workloads, FLAGS, PROGRAMS] {
            let block = format!("```text {} ```", list.split_whitespace().join(" "));
            assert!(words.contains(&block), "docs/reports.md lacks this block:\n{list}");
        }
    }
}
