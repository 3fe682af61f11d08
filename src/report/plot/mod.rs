//! Plots as data, and their drawing as SVG.
//!
//! A section of a report describes a [`Plot`] in values and words, and knows nothing of pixels. This
//! module draws it: inline for the HTML report, or as a file beside a Markdown report. Each kind of
//! [`Figure`] has a file of its own, and all of them draw on a `Canvas` through a `Scale`.

mod bars;
mod canvas;
mod curves;
mod forest;
mod palette;
mod points;
mod scale;
mod stacks;

use maud::Markup;

use self::canvas::{Canvas, Point};
pub(super) use self::palette::Palette;
use super::Document;
use crate::base::units::Unit;

/// A figure with its caption. All text is plain, and is escaped when it is drawn.
#[derive(Clone)]
pub struct Plot {
    /// Unique in the document; names the file beside a Markdown report.
    pub name: String,
    pub caption: String,
    pub figure: Figure,
}

/// What a plot shows.
#[derive(Clone)]
pub enum Figure {
    /// Ratios and their intervals against the thresholds, on a log scale.
    Forest(Forest),
    /// Panels of ratios as bars, each under its title. All have the same arms, the baseline first.
    Bars(Vec<(String, Vec<ForestRow>)>),
    /// A row of samples per arm.
    Points { unit: Unit, rows: Vec<Strip> },
    /// Bars that are split into named parts.
    Stacks { unit: Unit, bars: Vec<Bar> },
    /// Each arm's points: as a line if `joined`, or else as samples in the order taken.
    Curves { x_title: &'static str, unit: Unit, series: Vec<(String, Vec<Point>)>, joined: bool },
}

/// Every arm's ratio to the baseline, with the thresholds of the verdicts.
#[derive(Clone)]
pub struct Forest {
    pub baseline: String,
    pub slower_above: f64,
    pub comparable_within: [f64; 2],
    /// The rows that compare the same thing, under their title.
    pub groups: Vec<(String, Vec<ForestRow>)>,
}

/// One arm in a forest plot, or in a panel of bars.
#[derive(Clone)]
pub struct ForestRow {
    pub arm: String,
    /// The lower bound, the ratio and the upper bound. Without them the row has only its words.
    pub interval: Option<[f64; 3]>,
    /// Printed beside the interval.
    pub words: String,
}

/// One arm's samples. Give all of them: the drawing thins them out.
#[derive(Clone)]
pub struct Strip {
    pub arm: String,
    pub values: Vec<f64>,
    pub median: Option<f64>,
    pub words: String,
}

/// One arm's total, split into parts.
#[derive(Clone)]
pub struct Bar {
    pub arm: String,
    pub words: String,
    /// Each part's name and size. A negative part is listed, and has no width.
    pub parts: Vec<(String, f64)>,
}

/// The width, in pixels, of a plot on a desk and on paper.
pub(super) const WIDE: f64 = 720.0;
/// The same on a phone, where a wide plot's text would shrink to half.
pub(super) const NARROW: f64 = 340.0;

/// The most points that a plot draws for one arm, however many samples there are.
pub(super) const MOST_POINTS: usize = 120;

pub(super) const PLOT_STYLE: &str = include_str!("plot.css");

/// Each plot of the document, with the text of an SVG file that stands alone.
pub fn drawings(document: &Document) -> Vec<(&Plot, String)> {
    let palette = Palette::of(document);
    let mut files = Vec::new();
    for plot in document.plots() {
        let svg = plot.draw(&palette, WIDE).finish(&plot.caption, Some(PLOT_STYLE));
        files.push((plot, svg.into_string() + "\n"));
    }
    files
}

impl Plot {
    /// The SVG without its style, for a page that carries `PLOT_STYLE` itself.
    pub(super) fn inline(&self, palette: &Palette, width: f64) -> Markup {
        self.draw(palette, width).finish(&self.caption, None)
    }

    fn draw<'a>(&self, palette: &'a Palette, width: f64) -> Canvas<'a> {
        let mut canvas = Canvas::new(palette, width);
        match &self.figure {
            Figure::Forest(forest) => forest::draw(&mut canvas, forest),
            Figure::Bars(panels) => bars::draw(&mut canvas, panels),
            Figure::Points { unit, rows } => points::draw(&mut canvas, *unit, rows),
            Figure::Stacks { unit, bars } => stacks::draw(&mut canvas, *unit, bars),
            Figure::Curves { x_title, unit, series, joined } => {
                curves::draw(&mut canvas, x_title, *unit, series, *joined);
            }
        }
        canvas
    }
}

impl Forest {
    fn rows(&self) -> impl Iterator<Item = &ForestRow> {
        self.groups.iter().flat_map(|(_, rows)| rows)
    }
}

impl Figure {
    /// The arms that the figure names, in order and with repeats.
    fn arms(&self) -> Vec<&String> {
        match self {
            Self::Forest(forest) => {
                let mut arms = vec![&forest.baseline];
                arms.extend(forest.rows().map(|row| &row.arm));
                arms
            }
            Self::Bars(panels) => panels.iter().flat_map(|it| &it.1).map(|row| &row.arm).collect(),
            Self::Points { rows, .. } => rows.iter().map(|row| &row.arm).collect(),
            Self::Stacks { bars, .. } => bars.iter().map(|bar| &bar.arm).collect(),
            Self::Curves { series, .. } => series.iter().map(|(arm, _)| arm).collect(),
        }
    }
}

#[cfg(test)]
mod tests;
