//! The arms that a sandbox's file describes: what each was proved to isolate, what it forbids by
//! design, and what a wrap costs by itself.

use itertools::Itertools;

use super::comparisons::{Notes, verdict_with_outlook};
use crate::analysis::{Analysis, Comparison};
use crate::base::text::count;
use crate::model::{ArmFacts, Forbidden, Metric, Proof, Write};
use crate::protocol::{Kind, Protocol};
use crate::report::{Block, Section, Table, words};
use crate::store::Run;

/// Nothing unless an arm has a sandbox's file.
pub(super) fn sections(run: &Run, analysis: &Analysis) -> Vec<Section> {
    let protocol = &run.manifest.protocol;
    let mut sections = vec![Section::main("What each wrap adds", own_costs(run, analysis))];
    sections.extend(proof_sections(protocol, &run.manifest.arms));
    sections
}

/// What needs no samples, and so is known once the arms have been probed.
pub fn proof_sections(protocol: &Protocol, arms: &[ArmFacts]) -> Vec<Section> {
    let arms = arms.iter().filter(|arm| !protocol.is_control(&arm.name)).collect_vec();
    if arms.iter().all(|arm| arm.proof.is_none()) {
        return Vec::new();
    }
    vec![
        Section::main("What breaks by design", forbidden(&arms)),
        Section::main("Proof of isolation", proofs(protocol, &arms)),
    ]
}

/// For a wrap, in place of the kind of isolation that it only has from its floor.
pub(super) fn wrap_in_words(arm: &ArmFacts) -> Option<String> {
    let proof = arm.proof.as_ref()?;
    let nothing = if proof.isolates_nothing() { " that isolates nothing" } else { "" };
    Some(format!("a wrap{nothing}, inside {}", proof.floor.as_ref()?))
}

fn proofs(protocol: &Protocol, arms: &[&ArmFacts]) -> Vec<Block> {
    let mut table = Table::new(&["Runtime", "What its probe showed"]);
    for arm in arms {
        table.rows.push(vec![arm.name.clone(), words::sentence(&shown(protocol, arm))]);
    }
    let with_file = arms.iter().filter_map(|arm| Some((&arm.name, arm.proof.as_ref()?)));
    let (names, proofs): (Vec<_>, Vec<_>) = with_file.unzip();
    let passed = words::list(proofs.iter().flat_map(|proof| &proof.passed).unique());
    let mut blocks = vec![
        Block::Table(table),
        Block::Paragraph(format!(
            "{} passed the conformance checks: {passed}.",
            words::list(names)
        )),
    ];
    blocks.extend(Block::list(arms.iter().filter_map(|arm| meaning(protocol, arm))));
    blocks
}

fn shown(protocol: &Protocol, arm: &ArmFacts) -> String {
    let evidence = &arm.identity.evidence;
    let of_sandbox = match arm.identity.isolation {
        Some(isolation) => format!("It has {}: {evidence}", super::setting::kind(isolation)),
        None => format!("Its kind of isolation is unverified: {evidence}"),
    };
    let Some(proof) = &arm.proof else {
        if !protocol.container_of(&arm.name).user_namespaces {
            return of_sandbox;
        }
        return format!(
            "{of_sandbox}. It is loosened for wraps, and runs as a user who is not root"
        );
    };
    match &proof.floor {
        Some(floor) if proof.isolates_nothing() => format!("It isolates nothing beyond {floor}"),
        Some(floor) => format!("Beyond {floor}, each command has {}", added(proof)),
        None => format!("{of_sandbox}. Beyond the host, it has {}", added(proof)),
    }
}

fn added(proof: &Proof) -> String {
    let mut parts = Vec::new();
    if !proof.new_namespaces.is_empty() {
        let names = proof.new_namespaces.iter().map(|kind| kind.name()).join(", ");
        parts.push(format!("new namespaces ({names})"));
    }
    if proof.own_proc {
        parts.push("its own /proc".into());
    }
    for (number, noun) in
        [(proof.seccomp_filters, "seccomp filter"), (proof.landlock_layers, "Landlock layer")]
    {
        if number > 0 {
            parts.push(count(number as usize, noun));
        }
    }
    if parts.is_empty() {
        parts.push("no namespace, filter or Landlock layer that could be seen".into());
    }
    let write = match proof.write_outside {
        Write::Denied => "was denied",
        Write::Allowed => "got through",
    };
    format!("{}. A write outside {write}", words::list(parts))
}

/// What its file says of itself.
fn meaning(protocol: &Protocol, arm: &ArmFacts) -> Option<String> {
    let file = &protocol.arm(&arm.name)?.sandbox.as_ref()?.common;
    let left_out = file.leaves_out.as_ref().map(|what| format!("Left out: {what}"));
    let said = file.stands_for.iter().chain(&left_out).map(|it| words::sentence(it)).join(" ");
    (!said.is_empty()).then(|| format!("{}: {said}", arm.name))
}

fn forbidden(arms: &[&ArmFacts]) -> Vec<Block> {
    let mut table = Table::new(&["What does not work", "Under", "Relied on by"]);
    for what in Forbidden::ALL {
        let forbids = |arm: &&&ArmFacts| arm.proof.iter().any(|it| it.forbids.contains(&what));
        let names = words::list(arms.iter().filter(forbids).map(|arm| &arm.name));
        if !names.is_empty() {
            let (action, users) = describe(what);
            table.rows.push(vec![action.into(), names, users.into()]);
        }
    }
    Vec::from_iter(table.block())
}

fn describe(what: Forbidden) -> (&'static str, &'static str) {
    match what {
        Forbidden::WriteGit => ("Writing to .git", "git add, commit and stash"),
        Forbidden::WriteHome => ("Writing to the home folder", "the caches of pip, npm and cargo"),
        Forbidden::WriteOutside => ("Writing outside the working folder", "installing a package"),
        Forbidden::WriteTmp => ("Writing to /tmp", "compilers and test runners"),
        Forbidden::LastingTmp => ("Keeping a file in /tmp for the next command", "scratch scripts"),
        Forbidden::Background => ("Leaving a process running", "`server &`, and build daemons"),
        Forbidden::SharedLoopback => ("Reaching an earlier command's port", "a development server"),
    }
}

fn own_costs(run: &Run, analysis: &Analysis) -> Vec<Block> {
    let protocol = &run.manifest.protocol;
    let mut comparisons = analysis.against_floors(run);
    // That kind has a section of its own.
    comparisons.retain(|it| {
        !matches!(protocol.workload(&it.workload).map(|it| &it.kind), Some(Kind::Growth(_)))
    });
    let shown = leading(&comparisons, protocol);
    if shown.is_empty() {
        return Vec::new();
    }
    let interval = format!(">{} interval", words::confidence(&protocol.statistics));
    let effect = words::effect_title(shown.iter().copied());
    let mut table =
        Table::new(&["Workload", "Wrap", "Floor", ">Adds", effect, &interval, "Verdict"]);
    let mut notes = Notes::default();
    for comparison in shown {
        let variant = analysis.variant(&comparison.workload, &comparison.labels);
        let added = comparison.difference.filter(|_| !comparison.standing.is_void());
        let verdict = words::void(&comparison.standing).map(str::to_owned);
        let verdict = verdict.unwrap_or_else(|| verdict_with_outlook(comparison));
        table.rows.push(vec![
            format!("{variant}: {}", Metric::title(&comparison.metric)),
            comparison.runtime.clone(),
            comparison.baseline.clone(),
            added.map_or(words::MISSING.into(), |added| words::signed(added, comparison.unit)),
            words::effect(comparison),
            words::interval(comparison),
            verdict + &notes.marks(&comparison.warnings),
        ]);
    }
    let mut meaning = String::from(
        "A wrap's floor is the same sandbox without the prefix, so these figures are the wrap's own \
         cost. It holds memory only while a command runs, and an idle reading has one running.",
    );
    if !run.studies.is_empty() {
        meaning += " --explain leaves wraps out, since their cost is their own start.";
    }
    let mut blocks = vec![Block::Paragraph(meaning)];
    blocks.extend(notes.under(table));
    blocks
}

/// One for each wrap in each variant, in the protocol's order of workloads.
fn leading<'a>(comparisons: &'a [Comparison], protocol: &Protocol) -> Vec<&'a Comparison> {
    let telling = comparisons.iter().filter(|it| it.metric != Metric::Pss);
    let firsts = telling.unique_by(|it| (&it.workload, &it.labels, &it.runtime));
    let place = |name: &str| protocol.workloads.iter().position(|workload| workload.name == name);
    firsts.sorted_by_key(|it| (place(&it.workload), &it.labels)).collect()
}
