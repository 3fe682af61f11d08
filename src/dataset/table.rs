//! A table with a row per sample. One that has the column `counted` is our own CSV.

use std::collections::HashMap;

use anyhow::Result;
use csv::StringRecord;
use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde::de::value::{Error, StrDeserializer};

use super::number::{self, Refused};
use super::sheet::Sheet;
use super::{Dataset, Decimal, Row, WORKLOAD};
use crate::analysis::Subject;
use crate::store::{FailureKind, Labels};
use crate::text::count;
use crate::units::Unit;

const COLUMNS: [&str; 9] =
    ["runtime", "value", "workload", "metric", "unit", "round", "warmup", "labels", "counted"];

pub fn read(content: &str, decimal: Option<Decimal>) -> Result<Dataset> {
    let sheet = Sheet::read(content, &COLUMNS[..2])?;
    let table = Table { sheet: &sheet, ours: sheet.column("counted")?.is_some() };
    let mut dataset = Dataset::default();
    let (mut valued, mut ramp) = (Vec::new(), 0);
    let mut units = HashMap::new();
    for record in &sheet.rows {
        let Some(row) = table.row(record)? else { continue };
        // A density run compares windows and steps in its own way, which rows cannot tell.
        if row.subject.labels.contains_key("phase") {
            ramp += 1;
            continue;
        }
        let unit = table.cell(record, "unit")?;
        let first = *units.entry(format!("{:?}", row.key())).or_insert(unit);
        if unit != first {
            let why =
                format!("is not the unit of this metric's first row, {first:?}; use one unit");
            return Err(table.refuse(record, "unit", &why));
        }
        valued.extend(row.value.is_ok().then_some(record));
        dataset.rows.push(row);
    }

    let cells = valued.iter().map(|record| table.cell(record, "value"));
    let values =
        number::column(&cells.collect::<Result<Vec<_>>>()?, decimal, sheet.usual_decimal())
            .map_err(|Refused(place, why)| table.refuse(valued[place], "value", &why))?;
    let slots = dataset.rows.iter_mut().filter_map(|row| row.value.as_mut().ok());
    for (slot, value) in slots.zip(values) {
        *slot = value;
    }

    let unread = sheet.titles().iter().filter(|t| !t.is_empty() && !COLUMNS.contains(&t.as_str()));
    let unread = unread.map(|title| format!("{title:?}")).join(", ");
    if !table.ours && !unread.is_empty() {
        dataset.notes.push(format!("Rows are pooled whatever these columns say: {unread}."));
    }
    if !table.ours {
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
    let names = rows.iter().map(|row| [&row.runtime, &row.subject.workload, &row.subject.metric]);
    let strays = |(place, title): (usize, &str)| {
        let uses = names.clone().map(|names| names[place]).counts();
        let spellings = uses.keys().counts_by(|name| name.to_lowercase());
        let repeats = uses.values().any(|rows| *rows > 1);
        let is_stray =
            |name: &&&String| (repeats && uses[*name] == 1) || spellings[&name.to_lowercase()] > 1;
        let shown = uses.keys().filter(is_stray).sorted().take(5).map(|name| format!("{name:?}"));
        let shown = shown.collect_vec().join(", ");
        (!shown.is_empty())
            .then(|| format!("Each of these is a {title} of its own; check the spelling: {shown}."))
    };
    ["runtime", "workload", "metric"].into_iter().enumerate().filter_map(strays).collect()
}

struct Table<'a> {
    sheet: &'a Sheet<'a>,
    ours: bool,
}

impl Table<'_> {
    /// `None` for warm-up and for what was not measured. The value is filled in later, from the
    /// whole column.
    fn row(&self, record: &StringRecord) -> Result<Option<Row>> {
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
        let unit = match self.cell(record, "unit")? {
            "s" => Unit::Seconds,
            name => named(name).unwrap_or(Unit::Unknown),
        };
        let subject = Subject {
            workload: self.name(record, "workload", WORKLOAD)?,
            metric: self.name(record, "metric", "value")?,
            labels: labels(self.text(record, "labels")?),
            unit,
        };
        let runtime = self.name(record, "runtime", "")?;
        Ok(Some(Row { subject, runtime, round: self.round(record)?, value }))
    }

    fn cell<'r>(&self, record: &'r StringRecord, title: &str) -> Result<&'r str> {
        Ok(Sheet::cell(record, self.sheet.column(title)?))
    }

    /// Without the apostrophe that keeps a spreadsheet from taking our text for a formula.
    fn text<'r>(&self, record: &'r StringRecord, title: &str) -> Result<&'r str> {
        let cell = self.cell(record, title)?;
        Ok(cell.strip_prefix('\'').filter(|_| self.ours).unwrap_or(cell))
    }

    fn name(&self, record: &StringRecord, title: &str, without_column: &str) -> Result<String> {
        match self.text(record, title)? {
            _ if self.sheet.column(title)?.is_none() => Ok(without_column.to_owned()),
            "" => Err(self.refuse(record, title, "is empty; fill it in, or remove its row")),
            name => Ok(name.to_owned()),
        }
    }

    fn flag(&self, record: &StringRecord, title: &str) -> Result<Option<bool>> {
        match self.cell(record, title)?.to_lowercase().as_str() {
            _ if self.sheet.column(title)?.is_none() => Ok(None),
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
        self.sheet.refuse(record, self.sheet.column(title).ok().flatten(), why)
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
