//! The sessions that each arm loses, and the limits that would save them.

use itertools::Itertools;

use crate::analysis::fleet::{ArmAnswer, FleetAnswer, LimitNeed};
use crate::base::text::{abridge, count, last_line};
use crate::base::units::Unit;
use crate::report::{Block, Table, words};
use crate::store::Run;

/// For each arm.
const SESSIONS_LISTED: usize = 10;
const OUTPUT_WIDTH: usize = 160;

/// The words for one kind of limit.
struct LimitWords {
    name: &'static str,
    /// What `LimitNeed::most_used` is.
    most: &'static str,
    unit: Unit,
}

const TIMEOUT: LimitWords =
    LimitWords { name: "time-out", most: "longest step", unit: Unit::Seconds };
const MEMORY: LimitWords =
    LimitWords { name: "memory limit", most: "highest peak", unit: Unit::Bytes };

pub(super) fn sessions(fleet: &FleetAnswer) -> Vec<Block> {
    let mut blocks = Vec::new();
    for arm in fleet.sandboxes().filter(|arm| !arm.losses.is_empty()) {
        let mut table = Table::new(&["Session", ">Lost in", "What happened"]).linked();
        let confirmed_first = arm.losses.iter().sorted_by_key(|loss| !loss.confirmed);
        for loss in confirmed_first.take(SESSIONS_LISTED) {
            let mut what = loss.reason.clone();
            if !loss.output.trim().is_empty() {
                let line = abridge(&last_line(&loss.output), OUTPUT_WIDTH);
                what += &format!(" Its output ends: {line}");
            }
            let rounds = format!("{} of {}", loss.lost_rounds, count(loss.rounds, "round"));
            table.rows.push(vec![loss.trace.clone(), rounds, what]);
        }
        blocks.push(Block::Heading(format!("Under {}", arm.runtime)));
        blocks.push(Block::Table(table));
        if arm.losses.len() > SESSIONS_LISTED {
            let more = count(arm.losses.len() - SESSIONS_LISTED, "more session");
            blocks.push(Block::Paragraph(format!("The JSON report lists {more}.")));
        }
    }
    blocks
}

pub(super) fn limits(run: &Run, fleet: &FleetAnswer) -> Option<Block> {
    let confidence = words::confidence(&run.manifest.protocol.statistics);
    let mut items = Vec::new();
    for arm in fleet.sandboxes() {
        items.extend(limit(arm, &arm.timeout_limit, &TIMEOUT, &confidence));
        items.extend(limit(arm, &arm.memory_limit, &MEMORY, &confidence));
    }
    Block::list(items)
}

/// `None` where no session shows anything of the limit.
fn limit(arm: &ArmAnswer, need: &LimitNeed, of: &LimitWords, confidence: &str) -> Option<String> {
    let LimitWords { name, most, unit } = of;
    let runtime = &arm.runtime;
    let reached = count(need.reached, "session");
    let Some(others) = need.others_at_most else {
        let tried = match need.highest_tried {
            _ if need.reached == 0 => return None,
            Some(highest) => format!("{} finished with up to {}", need.recovered, unit.of(highest)),
            None => "no higher one was tried".to_owned(),
        };
        return Some(format!(
            "The {name} that {runtime} needs is not known: {reached} reached it, and {tried}."
        ));
    };
    let mut text = match need.needed() {
        Some(needed) => format!(
            "{runtime} needs a higher {name}: {} was enough for the {reached} that reached it.",
            unit.of(needed)
        ),
        None => format!("{runtime} lost no session to the {name}."),
    };
    if let Some(used) = need.most_used {
        text += &format!(" Its {most} was {}.", unit.of(used));
    }
    if others > 0.0 {
        text += &format!(
            " Up to {:.0}% of the sessions that were not drawn may need more, at {confidence} \
             confidence.",
            (others * 100.0).ceil()
        );
    }
    Some(text)
}
