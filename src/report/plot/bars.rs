//! Draws a few panels of bars: in each, every arm as a multiple of the baseline, with its interval.
//!
//! The panels stand side by side and share the arms' names, so that many arms take little height.

use super::ForestRow;
use super::canvas::{Anchor, Canvas, KEY, fit, text_width};
use super::scale::Scale;
use crate::base::units::Unit;

const ROW: f64 = 21.0;
const THICKNESS: f64 = 13.0;
/// Between two panels, and between a bar and its words.
const GAP: f64 = 7.0;

type Panel = (String, Vec<ForestRow>);

pub fn draw(canvas: &mut Canvas, panels: &[Panel]) {
    let side_by_side = if canvas.is_narrow() { 1 } else { panels.len().max(1) };
    for panels in panels.chunks(side_by_side) {
        draw_beside_names(canvas, panels);
    }
}

fn draw_beside_names(canvas: &mut Canvas, panels: &[Panel]) {
    let names = &panels[0].1;
    let widest = names.iter().map(|row| text_width(&row.arm)).fold(0.0, f64::max);
    let for_names = KEY + widest.min(canvas.width() * 0.25) + GAP;
    let width = (canvas.width() - for_names) / panels.len() as f64;

    let title_y = canvas.row(ROW);
    let mut heights = Vec::new();
    for row in names {
        let y = canvas.row(ROW);
        canvas.key(&row.arm, (canvas.left, y), for_names - GAP);
        heights.push(y);
    }
    for (place, (title, rows)) in panels.iter().enumerate() {
        let left = canvas.left + for_names + width * place as f64;
        canvas.text("title", Anchor::Start, (left, title_y), &fit(title, width - 2.0 * GAP));
        let for_words = rows.iter().map(|row| text_width(&row.words)).fold(0.0, f64::max);
        let right = left + width - for_words.min(width * 0.6) - 3.0 * GAP;
        let highs = rows.iter().filter_map(|row| row.interval).map(|[_, _, high]| high);
        let scale = Scale::linear(Unit::Unknown, highs, [left, right]);
        for (row, y) in rows.iter().zip(&heights) {
            let end = bar(canvas, row, &scale, *y).map_or(left, |end| end + GAP);
            canvas.text("quiet", Anchor::Start, (end, *y), &fit(&row.words, left + width - end));
        }
    }
}

/// Gives where it ends. What an arm adds to the baseline is drawn stronger than the rest.
fn bar(canvas: &mut Canvas, row: &ForestRow, scale: &Scale, y: f64) -> Option<f64> {
    let [low, end, high] = row.interval?.map(|ratio| scale.at(ratio));
    let colour = canvas.palette.colour(&row.arm);
    let top = y - THICKNESS / 2.0;
    let bottom = y + THICKNESS / 2.0;
    let baseline = scale.at(1.0).min(end);
    canvas.rectangle(&colour, 0.3, (scale.at(0.0), top), (baseline, bottom));
    canvas.rectangle(&colour, 0.75, (baseline, top), (end, bottom));
    if high > low {
        canvas.line("whisker", &[(low, y), (high, y)]);
        for x in [low, high] {
            canvas.line("whisker", &[(x, y - 3.5), (x, y + 3.5)]);
        }
    }
    Some(high.max(end))
}
