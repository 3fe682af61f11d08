//! How far a run can be taken at its word: registration, deviations, breaks and amendments.

use itertools::Itertools;

use crate::base::text::{count, shorten};
use crate::protocol::{Change, Entry, PageCache};
use crate::report::{Block, words};
use crate::store::{EventKind, Run};

/// Where the figures come from, for the end of a report.
pub(super) fn provenance(run: &Run) -> Vec<Block> {
    let manifest = &run.manifest;
    let protocol = &manifest.protocol;
    let mut about = vec![format!(
        "Protocol \"{}\", run {}, started {}.",
        protocol.name,
        manifest.id,
        words::time(manifest.started)
    )];
    about.push(match manifest.registration.entries.split_first() {
        None => "The protocol was not registered, so the results are exploratory.".to_owned(),
        Some((first, amendments)) => format!(
            "The protocol was registered on {} and has {}; its ledger's latest hash starts with \
             {}.",
            words::time(first.time),
            count(amendments.len(), "amendment"),
            words::hash(&amendments.last().unwrap_or(first).hash)
        ),
    });
    if protocol.schedule.page_cache == PageCache::Cold {
        about.push("The host's page cache was cold: it was dropped before each sample.".to_owned());
    }
    if manifest.redacted {
        about.push("This copy is redacted: commands, output and the host's name are gone.".into());
    }
    let mut blocks = vec![Block::Paragraph(about.join(" "))];
    blocks.extend(deviations(&manifest.deviations).map(Block::Paragraph));
    blocks.extend(super::cluster::opening(run));
    blocks.extend(breaks(run).map(Block::Paragraph));
    blocks.extend(suspensions(run).map(Block::Paragraph));
    blocks
}

pub(super) fn deviations(all: &[String]) -> Option<String> {
    let list = all.iter().map(|text| text.trim_end_matches('.')).join("; ");
    (!all.is_empty()).then(|| format!("Deviations from the protocol: {list}."))
}

fn suspensions(run: &Run) -> Option<String> {
    let is_suspension = |kind: &EventKind| matches!(kind, EventKind::Suspended { .. });
    let tries = run.events.iter().filter(|event| is_suspension(&event.kind)).count();
    (tries > 0).then(|| {
        format!(
            "bench or the host was suspended during {}. Those measurements were discarded, to be \
             taken again.",
            count(tries, "measurement")
        )
    })
}

fn breaks(run: &Run) -> Option<String> {
    let resumes = run.events.iter().filter_map(|event| match event.kind {
        EventKind::Resumed { done, .. } => Some(format!("{done} ({})", words::time(event.time))),
        _ => None,
    });
    let resumes: Vec<String> = resumes.collect();
    (!resumes.is_empty()).then(|| {
        format!(
            "The run has {}: it was resumed after measurement {}. The host may have changed during \
             a break.",
            count(resumes.len(), "break"),
            words::list(&resumes)
        )
    })
}

pub(super) fn amendments(run: &Run, with_changes: bool) -> Option<Block> {
    let describe = |(number, entry): (usize, &Entry)| {
        let reason = words::sentence(entry.reason.as_deref().unwrap_or("no reason given"));
        let mut text = format!("Amendment {number}, {}: {reason}", words::time(entry.time));
        if with_changes {
            text += &format!(" Changed: {}.", entry.changes.iter().map(change).format("; "));
        }
        if !entry.outdates.is_empty() {
            text += &format!(" It outdates earlier samples of {}.", words::list(&entry.outdates));
        }
        text
    };
    Block::list(run.manifest.registration.entries.iter().enumerate().skip(1).map(describe))
}

fn change(Change { field, old, new }: &Change) -> String {
    let [old, new] = [old, new].map(|value| value.as_deref().map(|value| shorten(value, 40)));
    match (old, new) {
        (Some(old), Some(new)) => format!("{field} from {old} to {new}"),
        (None, Some(new)) => format!("{field} set to {new}"),
        (Some(_), None) => format!("{field} removed"),
        (None, None) => field.clone(),
    }
}
