//! The wording of figures, intervals and lists, shared by all sections so that every report says
//! them the same way. All of it is plain text, which the formats escape.

use crate::analysis::{Comparison, DoubtKind, Standing};
pub use crate::analysis::{label_words as labels, variant_name as variant};
use crate::base::text::abridge;
pub use crate::base::text::{list, sentence, some_of};
use crate::base::units::{Quantity, Unit};
use crate::protocol::Statistics;

/// Stands for a figure that is not known.
pub const MISSING: &str = "n/a";

/// A figure with its unit, or [`MISSING`].
pub fn value(value: Option<f64>, unit: Unit) -> String {
    value.map_or(MISSING.to_owned(), |value| unit.of(value).to_string())
}

/// A figure with its sign, as in `+199 ms`.
pub fn signed(value: f64, unit: Unit) -> String {
    format!("{}{}", if value > 0.0 { "+" } else { "" }, unit.of(value))
}

/// A ratio, as in `1.60x`.
pub fn ratio(ratio: f64) -> String {
    format!("{}x", Unit::Unknown.of(ratio))
}

/// How an estimate and its interval are printed.
pub struct Notation {
    /// The unit of a difference, or `None` for a ratio.
    pub difference_in: Option<Unit>,
    /// More decimals than usual, where rounding would seem to contradict the verdict.
    pub extra_decimals: usize,
}

impl Notation {
    fn of(comparison: &Comparison) -> Self {
        let difference_in = comparison.ratio.is_none().then_some(comparison.unit);
        Self { difference_in, extra_decimals: comparison.extra_decimals }
    }

    fn figure(&self, value: f64) -> String {
        let sign = if self.difference_in.is_some() && value > 0.0 { "+" } else { "" };
        let unit = self.difference_in.unwrap_or(Unit::Unknown);
        format!("{sign}{}", unit.of(value).text(self.extra_decimals))
    }

    /// A ratio with its `x`, or a difference with its sign and unit.
    pub fn effect(&self, value: f64) -> String {
        let suffix = if self.difference_in.is_none() { "x" } else { "" };
        self.figure(value) + suffix
    }

    /// Both bounds, in brackets.
    pub fn interval(&self, (low, high): (f64, f64)) -> String {
        bounds(&self.figure(low), &self.figure(high))
    }
}

/// The ratio, or the difference where there is none. Work that was not done has neither.
pub fn effect(comparison: &Comparison) -> String {
    let value = comparison.ratio.or(comparison.difference);
    let value = value.filter(|_| !comparison.standing.is_void());
    value.map_or(MISSING.to_owned(), |value| Notation::of(comparison).effect(value))
}

/// The title of a column of `effect`s.
pub fn effect_title<'a>(comparisons: impl IntoIterator<Item = &'a Comparison>) -> &'static str {
    let mixed = comparisons.into_iter().any(|c| c.ratio.is_none() && c.difference.is_some());
    if mixed { ">Ratio or difference" } else { ">Ratio" }
}

/// The interval, as in `[1.51, 1.70]`, or empty where there is none.
pub fn interval(comparison: &Comparison) -> String {
    let interval = comparison.interval().filter(|_| !comparison.standing.is_void());
    interval.map_or(String::new(), |bounds| Notation::of(comparison).interval(bounds))
}

/// Two figures as an interval. A unit that both have stands once, as in `[+2.60, +5.36] s`.
pub fn bounds(low: &str, high: &str) -> String {
    match (low.split_once(' '), high.split_once(' ')) {
        (Some((low, unit)), Some((high, same))) if unit == same => {
            format!("[{low}, {high}] {unit}")
        }
        _ => format!("[{low}, {high}]"),
    }
}

/// The effect and its interval, as in `1.60x [1.51, 1.70]`.
pub fn estimate(comparison: &Comparison) -> String {
    format!("{} {}", effect(comparison), interval(comparison)).trim_end().to_owned()
}

/// The verdict in words that suit the metric, such as "more memory" for `slower`.
pub fn verdict(comparison: &Comparison) -> &'static str {
    if comparison.lacks_baseline() {
        "no baseline"
    } else {
        comparison.word_for(comparison.verdict)
    }
}

/// In a few words, why a figure is not one of the work that was asked for.
pub fn void(standing: &Standing) -> Option<&'static str> {
    standing.voided_by().map(|doubt| match doubt.kind {
        DoubtKind::Unfaithful => "not a faithful replay",
        DoubtKind::OtherWork => "not the same work",
        _ => "work was lost",
    })
}

/// The level of the intervals, as in `95%`.
pub fn confidence(rules: &Statistics) -> String {
    format!("{}%", (rules.confidence * 1e6).round() / 1e4)
}

/// A user's name for something, cut in the middle if it would take over a sentence.
pub fn name(name: &str) -> String {
    const WIDTH: usize = 44;
    abridge(name, WIDTH)
}

/// A reason or a fix, in no more than two lines.
pub fn brief(text: &str) -> String {
    const WIDTH: usize = 170;
    abridge(text, WIDTH)
}

/// An amount of swap, as in `no swap` or `1.00 GiB of swap`.
pub fn swap(bytes: u64) -> String {
    if bytes == 0 { "no swap".to_owned() } else { format!("{} of swap", Quantity::bytes(bytes)) }
}

/// A time to the minute, as in `2026-01-01 00:00 UTC`.
pub fn time(time: jiff::Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M UTC").to_string()
}

/// The first digits of a hash, without a prefix such as `sha256:`.
pub fn hash(hash: &str) -> String {
    let digits = hash.rsplit(':').next().unwrap_or(hash);
    digits.chars().take(12).collect()
}

/// How a check came out.
pub fn works(works: Option<bool>) -> &'static str {
    match works {
        Some(true) => "works",
        Some(false) => "fails",
        None => "not checked",
    }
}
