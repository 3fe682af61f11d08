//! A table with a row per sample. One that has the column `counted` is our own CSV.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use csv::StringRecord;
use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde::de::value::{Error, StrDeserializer};

use super::number::{self, Refused};
use super::sheet::Sheet;
use super::unit::Written;
use super::{Better, Dataset, Options, Row, WORKLOAD};
use crate::analysis::Subject;
use crate::base::text::{count, shorten};
use crate::base::units::{Measure, Unit};
use crate::model::{FailureKind, Label, Labels, Metric};

const COLUMNS: [&str; 9] =
    ["runtime", "value", "workload", "metric", "unit", "round", "warmup", "labels", "counted"];

const RUNS_CSV: &str = "A run's CSV does not say whether a replay was faithful or a workload \
    stopped early, and its nodes are mixed. For such runs, quote `bench report`.";

pub fn read(content: &str, options: &Options) -> Result<Dataset> {
    ensure!(
        Sheet::read(content, &["command", "mean", "stddev", "median"]).is_err(),
        "it is hyperfine's CSV, which holds no single runs, only their summary; give the JSON \
         of --export-json, which does"
    );
    let title =
        |chosen: &Option<String>, usual| chosen.as_deref().unwrap_or(usual).trim().to_lowercase();
    let runtime = title(&options.runtime_column, "runtime");
    let value = title(&options.value_column, "value");
    ensure!(runtime != value, "--runtime-column and --value-column both name {value:?}");
    let sheet = Sheet::read(content, &[&runtime, &value])?;
    let ours = sheet.column("counted")?.is_some();
    let table = Table { sheet: &sheet, options, runtime, value, ours };

    let mut dataset = Dataset::default();
    let (mut valued, mut ramp) = (Vec::new(), 0);
    let (mut firsts, mut parsed) = (HashMap::new(), HashMap::new());
    for record in &sheet.rows {
        let text = table.unit(record)?;
        let written = *parsed.entry(text).or_insert_with(|| table.written(text));
        let Some(row) = table.row(record, written)? else { continue };
        // A density run compares windows and steps in its own way, which rows cannot tell.
        if Label::Phase.of(&row.subject.labels).is_some() {
            ramp += 1;
            continue;
        }
        let opaque = written.is_opaque.then(|| text.to_lowercase());
        let kind = (written.unit, written.measure, row.unknown_unit.clone(), opaque);
        let first = firsts.entry(format!("{:?}", row.key())).or_insert((text, kind.clone()));
        if kind != first.1 {
            let why = format!(
                "is not a unit that converts to that of this metric's first row, {:?}; use one \
                 unit",
                first.0
            );
            return Err(table.refuse(record, "unit", &why));
        }
        dataset.foreign_units |= !matches!(text, "" | "s") && named::<Unit>(text).is_none();
        valued.extend(row.value.is_ok().then_some((record, written)));
        dataset.rows.push(row);
    }

    let cells = valued.iter().map(|(record, _)| table.cell(record, "value"));
    let cells = cells.collect::<Result<Vec<_>>>()?;
    let values = number::column(&cells, options.decimal, sheet.usual_decimal())
        .map_err(|Refused(place, why)| table.refuse(valued[place].0, "value", &why))?;
    let slots = dataset.rows.iter_mut().filter_map(|row| row.value.as_mut().ok());
    for (slot, value, (record, written)) in itertools::izip!(slots, values, valued) {
        *slot = written.convert(value);
        if !slot.is_finite() {
            return Err(table.refuse(record, "value", "is too large; check its unit"));
        }
    }

    dataset.notes.extend(table.unit_notes(&dataset.rows));
    let is_read = |title: &str| COLUMNS.iter().any(|role| table.title(role) == Some(title));
    let unread = sheet.titles.iter().filter(|title| !title.is_empty() && !is_read(title));
    let unread = unread.map(|title| format!("{title:?}")).join(", ");
    if !table.ours && !unread.is_empty() {
        dataset.notes.push(format!(
            "These columns are ignored, so rows that differ in them are mixed: {unread}."
        ));
    }
    if table.ours {
        dataset.notes.push(RUNS_CSV.into());
    } else {
        dataset.notes.extend(stray_names(&dataset.rows));
    }
    if ramp > 0 {
        let rows = count(ramp, "row");
        dataset.notes.push(format!("Left out: {rows} of a density workload. Use `bench report`."));
    }
    Ok(dataset)
}

/// A name that is spelt another way in some rows takes them out of their series.
fn stray_names(rows: &[Row]) -> Vec<String> {
    let mut notes = Vec::new();
    for (place, title) in ["runtime", "workload", "metric"].into_iter().enumerate() {
        let uses = rows
            .iter()
            .counts_by(|row| [&row.runtime, &row.subject.workload, &row.subject.metric][place]);
        let spellings = uses.keys().counts_by(|name| name.to_lowercase());
        let repeats = uses.values().any(|rows| *rows > 1);
        let strays = uses
            .keys()
            .filter(|name| (repeats && uses[*name] == 1) || spellings[&name.to_lowercase()] > 1);
        let shown = strays.sorted().take(5).map(|name| format!("{name:?}")).join(", ");
        if !shown.is_empty() {
            notes.push(format!(
                "Each of these is treated as a separate {title}; check the spelling: {shown}."
            ));
        }
    }
    notes
}

struct Table<'a> {
    sheet: &'a Sheet<'a>,
    options: &'a Options,
    /// The titles of the two columns that every table has.
    runtime: String,
    value: String,
    ours: bool,
}

impl<'a> Table<'a> {
    /// The title of the column that plays one of the parts in `COLUMNS`. None plays two.
    fn title<'t>(&'t self, role: &'t str) -> Option<&'t str> {
        match role {
            "runtime" => Some(&self.runtime),
            "value" => Some(&self.value),
            _ => Some(role).filter(|role| *role != self.runtime && *role != self.value),
        }
    }

    fn column(&self, role: &str) -> Result<Option<usize>> {
        self.title(role).map_or(Ok(None), |title| self.sheet.column(title))
    }

    /// Empty where the row has none.
    fn unit(&self, record: &'a StringRecord) -> Result<&'a str> {
        Ok(match self.text(record, "unit")? {
            "" | "unknown" => self.options.unit.as_deref().unwrap_or_default(),
            text => text,
        })
    }

    fn written(&self, text: &str) -> Written {
        Written::parse(text).unwrap_or_else(|| {
            let mut unknown = Written::plain(Unit::Unknown);
            match self.options.better {
                Some(Better::Lower) => unknown.measure = Measure::LowerIsBetter,
                Some(Better::Higher) => unknown.measure = Measure::HigherIsBetter,
                None if text.is_empty() => {}
                None => unknown.measure = Measure::Unknown,
            }
            unknown
        })
    }

    /// Wherever the direction is not known, or is assumed of a figure that has a name.
    fn unit_notes(&self, rows: &[Row]) -> Vec<String> {
        let open = rows.iter().filter(|row| row.subject.measure == Measure::Unknown);
        let units = open.filter_map(|row| row.unknown_unit.as_ref()).unique();
        let note = |unit: &String| {
            format!(
                "The unit {:?} is not known, so its rows get no verdict. Say which way is better \
                 with --better lower or --better higher.",
                shorten(unit, 40)
            )
        };
        let mut notes = units.take(10).map(note).collect_vec();
        let mut subjects = rows.iter().map(|row| &row.subject);
        let assumed = subjects.find(|subject| {
            (subject.unit, subject.measure) == (Unit::Unknown, Measure::Time)
                && subject.metric != "value"
        });
        notes.extend(assumed.map(|subject| {
            format!(
                "{:?} has no unit, so lower is taken to be better. Give --unit or --better to be \
                 sure.",
                shorten(&subject.metric, 40)
            )
        }));
        let mut measures = rows.iter().map(|row| row.subject.measure);
        let is_used =
            measures.any(|m| matches!(m, Measure::LowerIsBetter | Measure::HigherIsBetter));
        if self.options.better.is_some() && !is_used {
            notes.push("--better is not used: each unit tells which way is better.".to_owned());
        }
        notes
    }

    /// `None` for warm-up and for what was not measured. The value is filled in later, from the
    /// whole column.
    fn row(&self, record: &'a StringRecord, written: Written) -> Result<Option<Row>> {
        if self.flag(record, "warmup")? == Some(true) {
            return Ok(None);
        }
        let value = match self.flag(record, "counted")? {
            None | Some(true) => Ok(0.0),
            Some(false) => match named::<FailureKind>(self.cell(record, "status")?) {
                Some(kind) => Err(kind),
                None => return Ok(None),
            },
        };
        let metric = self.name(record, "metric", &self.value)?;
        let Written { unit, measure, .. } = written;
        let is_own = self.ours && measure == Measure::of(unit);
        let subject = Subject {
            workload: self.name(record, "workload", WORKLOAD)?,
            measure: if is_own { Metric::measure(&metric, unit) } else { measure },
            metric,
            labels: labels(self.text(record, "labels")?),
            unit,
        };
        let runtime = self.name(record, "runtime", "")?;
        let text = self.unit(record)?;
        let unknown_unit = (unit == Unit::Unknown && !text.is_empty()).then(|| text.to_owned());
        Ok(Some(Row { subject, runtime, round: self.round(record)?, value, unknown_unit }))
    }

    fn cell<'r>(&self, record: &'r StringRecord, title: &str) -> Result<&'r str> {
        Ok(Sheet::cell(record, self.column(title)?))
    }

    /// Without the apostrophe that keeps a spreadsheet from taking our text for a formula.
    fn text<'r>(&self, record: &'r StringRecord, title: &str) -> Result<&'r str> {
        let cell = self.cell(record, title)?;
        Ok(cell.strip_prefix('\'').filter(|_| self.ours).unwrap_or(cell))
    }

    fn name(&self, record: &StringRecord, title: &str, without_column: &str) -> Result<String> {
        match self.text(record, title)? {
            _ if self.column(title)?.is_none() => Ok(without_column.to_owned()),
            "" => Err(self.refuse(record, title, "is empty; fill it in, or remove its row")),
            name => Ok(name.to_owned()),
        }
    }

    fn flag(&self, record: &StringRecord, title: &str) -> Result<Option<bool>> {
        match self.cell(record, title)?.to_lowercase().as_str() {
            _ if self.column(title)?.is_none() => Ok(None),
            "true" | "yes" | "1" => Ok(Some(true)),
            "false" | "no" | "0" => Ok(Some(false)),
            _ => Err(self.refuse(record, title, "is neither true nor false")),
        }
    }

    fn round(&self, record: &StringRecord) -> Result<Option<u32>> {
        let cell = self.cell(record, "round")?;
        // pandas writes `3.0` where a column has a gap.
        let whole = cell.strip_suffix(".0").or(cell.strip_suffix(",0")).unwrap_or(cell);
        let round = (!cell.is_empty()).then(|| whole.parse()).transpose();
        round.map_err(|_| self.refuse(record, "round", "is not a whole number"))
    }

    fn refuse(&self, record: &StringRecord, title: &str, why: &str) -> anyhow::Error {
        self.sheet.refuse(record, self.column(title).ok().flatten(), why)
    }
}

/// The variant of an enum that our files call `name`.
fn named<T: DeserializeOwned>(name: &str) -> Option<T> {
    T::deserialize(StrDeserializer::<Error>::new(&name.to_lowercase())).ok()
}

/// `storage=volume;way=one-container`. Text of any other form is one label.
fn labels(cell: &str) -> Labels {
    let pairs = cell.split(';').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('='));
    let pairs = pairs.collect::<Option<Vec<_>>>().unwrap_or_else(|| vec![("labels", cell)]);
    pairs.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}
