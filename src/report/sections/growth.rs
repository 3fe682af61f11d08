//! What grows: the time of one command at each size, as a table and as a plot.

use itertools::Itertools;

use super::comparisons::Notes;
use crate::analysis::{Analysis, Group};
use crate::base::units::Unit;
use crate::model::{Label, Metric, Reading};
use crate::protocol::{Grows, Growth, Kind, Workload};
use crate::report::{Block, Figure, Plot, Section, Table, words};
use crate::store::Run;

/// The groups of one workload's times, by rising size.
type Sizes<'a> = [(u32, &'a Group)];

pub(super) fn sections(run: &Run, analysis: &Analysis) -> Vec<Section> {
    let mut sections = Vec::new();
    for (number, workload) in (1..).zip(&run.manifest.protocol.workloads) {
        let Kind::Growth(growth) = &workload.kind else { continue };
        let times =
            analysis.groups_of(&workload.name).filter(|it| it.subject.metric == Metric::GuestTime);
        let size_of = |group: &Group| Label::Size.of(&group.subject.labels)?.parse().ok();
        let sizes = times.filter_map(|group| Some((size_of(group)?, group)));
        let sizes = sizes.sorted_by_key(|(size, _): &(u32, _)| *size).collect_vec();
        if sizes.is_empty() {
            continue;
        }
        let arms = sizes.iter().flat_map(|(_, group)| &group.series).map(|it| it.runtime.as_str());
        let arms = arms.unique().filter(|arm| !run.manifest.protocol.is_control(arm)).collect_vec();

        let mut blocks = table(analysis, growth, &sizes, &arms);
        blocks
            .extend(Block::list(arms.iter().filter_map(|arm| remark(run, workload, growth, arm))));
        blocks.push(plot(number, workload, growth, &sizes, &arms));
        sections
            .push(Section::main(format!("One command, by the {}", growth.grows.noun()), blocks));
    }
    sections
}

fn table(analysis: &Analysis, growth: &Growth, sizes: &Sizes, arms: &[&str]) -> Vec<Block> {
    let mut table =
        Table::new(&[if growth.grows == Grows::Files { ">Files" } else { ">Denied paths" }]);
    arms.iter().for_each(|arm| table.add_column(&format!(">{arm}")));
    let mut notes = Notes::default();
    for (size, group) in sizes {
        let mut row = vec![size.to_string()];
        for arm in arms {
            let series = group.series.iter().find(|series| series.runtime == *arm);
            let figure = match series.map(|series| (series.median(), series.failed)) {
                Some((None, 1..)) => "fails".into(),
                Some((median, _)) => words::value(median, Unit::Seconds),
                None => words::MISSING.into(),
            };
            let own = analysis.comparisons_of(&group.subject).filter(|it| it.runtime == *arm);
            row.push(figure + &notes.doubts(own.flat_map(|it| it.standing.doubts())));
        }
        table.rows.push(row);
    }
    notes.under(table)
}

/// Why a wrap's line may be flatter than that of a sandbox which really denies those files.
fn remark(run: &Run, workload: &Workload, growth: &Growth, arm: &str) -> Option<String> {
    let wrap = run.manifest.protocol.arm(arm)?.wrap()?;
    // A redacted run keeps none of a wrap's words.
    if growth.grows == Grows::Files && wrap.pattern_rule.is_empty() && !run.manifest.redacted {
        return Some(format!(
            "{arm} takes no patterns, so it has no reason to search the repository."
        ));
    }
    let mut own = run.samples.iter().filter(|it| it.workload == workload.name && it.arm == arm);
    own.any(|sample| sample.reading.notes.contains_key(Reading::DENIED))
        .then(|| format!("Under {arm}, a file that had a rule could still be read."))
}

fn plot(
    number: usize,
    workload: &Workload,
    growth: &Growth,
    sizes: &Sizes,
    arms: &[&str],
) -> Block {
    let curve = |arm: &&str| {
        let point = |(size, group): &(u32, &Group)| {
            let series = group.series.iter().find(|series| series.runtime == *arm)?;
            Some((f64::from(*size), series.median()?))
        };
        ((*arm).to_owned(), sizes.iter().filter_map(point).collect())
    };
    let x_title = growth.grows.noun();
    Block::Plot(Plot {
        name: format!("growth-{number}"),
        caption: format!(
            "{}: the median time of one command. A size at which it failed has no point.",
            workload.name
        ),
        figure: Figure::Curves {
            x_title,
            unit: Unit::Seconds,
            series: arms.iter().map(curve).collect(),
            joined: true,
        },
    })
}
