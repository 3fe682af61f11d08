//! Rows as a table, as JSON and as Prometheus text. A figure that is missing is never a zero.

use std::fmt::Write;
use std::time::Duration;

use serde::Serialize;
use tabled::settings::object::Columns;
use tabled::settings::{Alignment, Style};

use super::{Id, Method, Row, Stats};
use crate::units::Quantity;

fn name(method: Method) -> &'static str {
    match method {
        Method::Direct => "direct",
        Method::Subprocess => "subprocess",
    }
}

pub fn table(rows: &[Row]) -> String {
    let mut table = tabled::builder::Builder::new();
    table.push_record(["CONTAINER", "CPU TIME", "MEMORY", "PIDS", "COLLECTOR"]);
    for row in rows {
        let id = row.id.as_str();
        let is_hash = id.len() == 64 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        let id = row
            .name
            .as_ref()
            .map_or(if is_hash { crate::host::short_id(id) } else { id }, Id::as_str);
        match row.answer {
            Ok((stats, method)) => table.push_record([
                id.to_owned(),
                Quantity::from(Duration::from_nanos(stats.cpu_ns)).to_string(),
                Quantity::bytes(stats.memory_bytes).to_string(),
                stats.pids.to_string(),
                format!("{}{}", name(method), row.fallback.as_ref().map_or("", |_| " (fallback)")),
            ]),
            Err(_) => table.push_record([id, "-", "-", "-", "failed"]),
        }
    }
    let mut table = table.build();
    table.with(Style::blank()).modify(Columns::new(1..4), Alignment::right());
    table.to_string().lines().flat_map(|line| [line.trim_end(), "\n"]).collect()
}

/// One line, so that `--watch` gives JSON Lines.
pub fn json(rows: &[Row]) -> serde_json::Result<String> {
    #[derive(Serialize)]
    struct Entry<'a> {
        id: &'a Id,
        cpu_ns: Option<u64>,
        memory_bytes: Option<u64>,
        pids: Option<u64>,
        collector: Option<Method>,
        #[serde(skip_serializing_if = "Option::is_none")]
        name: Option<&'a Id>,
        #[serde(skip_serializing_if = "Option::is_none")]
        fallback: Option<&'a String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<&'a String>,
    }
    let entries = rows.iter().map(|row| {
        let (stats, collector) = row.answer.as_ref().ok().copied().unzip();
        Entry {
            id: &row.id,
            cpu_ns: stats.map(|stats| stats.cpu_ns),
            memory_bytes: stats.map(|stats| stats.memory_bytes),
            pids: stats.map(|stats| stats.pids),
            collector,
            name: row.name.as_ref(),
            fallback: row.fallback.as_ref(),
            error: row.answer.as_ref().err(),
        }
    });
    Ok(serde_json::to_string(&entries.collect::<Vec<_>>())? + "\n")
}

/// An `Id` holds nothing that a label would need escaped. The collector is no label of the
/// figures, because a fallback would then break their series.
pub fn prometheus(rows: &[Row], fallbacks: u64) -> String {
    let mut text = String::new();
    let mut family = |metric: &str, kind: &str, help: &str, series: Vec<String>| {
        let _ = writeln!(text, "# HELP gvisor_{metric} {help}\n# TYPE gvisor_{metric} {kind}");
        text.extend(series.iter().map(|series| format!("gvisor_{metric}{series}\n")));
    };
    let answered = || rows.iter().filter_map(|row| Some((&row.id, *row.answer.as_ref().ok()?)));
    let each = |value: fn(Stats) -> String| {
        answered().map(|(id, (stats, _))| format!("{{id=\"{id}\"}} {}", value(stats))).collect()
    };
    let cpu = each(|stats| Duration::from_nanos(stats.cpu_ns).as_secs_f64().to_string());
    family("container_cpu_seconds_total", "counter", "CPU time used.", cpu);
    let memory = each(|stats| stats.memory_bytes.to_string());
    family("container_memory_bytes", "gauge", "Memory in use, as the sandbox counts it.", memory);
    family("container_pids", "gauge", "Processes.", each(|stats| stats.pids.to_string()));
    let up = |row: &Row| format!("{{id=\"{}\"}} {}", row.id, u8::from(row.answer.is_ok()));
    family("container_up", "gauge", "Whether it answered.", rows.iter().map(up).collect());
    let who =
        answered().map(|(id, (_, by))| format!("{{id=\"{id}\",collector=\"{}\"}} 1", name(by)));
    family("container_collector_info", "gauge", "Which collector answered.", who.collect());
    let help = "Direct calls that fell back to the subprocess.";
    family("stats_fallbacks_total", "counter", help, vec![format!(" {fallbacks}")]);
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows() -> Vec<Row> {
        let stats = Stats { cpu_ns: 1_500_000_000, memory_bytes: 3 << 20, pids: 2 };
        let row = |id: &str, answer, fallback: Option<&str>| Row {
            id: id.parse().unwrap(),
            name: None,
            answer,
            fallback: fallback.map(Into::into),
        };
        vec![
            row(&"ab".repeat(32), Ok((stats, Method::Direct)), None),
            row("second", Ok((stats, Method::Subprocess)), Some("cannot connect")),
            row("frozen", Err("no answer in time".into()), Some("no answer in time")),
        ]
    }

    #[test]
    fn every_format_tells_answers_fallbacks_and_failures_apart() {
        let rows = rows();
        insta::assert_snapshot!(
            [table(&rows), json(&rows).unwrap(), prometheus(&rows, 2)].join("\n")
        );
    }
}
