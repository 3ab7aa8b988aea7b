//! Aligned columns. Styles take effect only where stdout is a terminal.

use std::fmt;

use console::{Alignment, measure_text_width, pad_str, style};

const BAR_CELLS: usize = 20;

pub struct Table<const N: usize> {
    alignments: [Alignment; N],
    rows: Vec<[String; N]>,
}

impl<const N: usize> Table<N> {
    /// A heading that begins with `>` aligns its column to the right.
    pub fn new(headings: [&str; N]) -> Self {
        let alignment = |heading: &str| match heading.starts_with('>') {
            true => Alignment::Right,
            false => Alignment::Left,
        };
        let title = |heading: &str| style(heading.trim_start_matches('>')).dim().to_string();
        Self { alignments: headings.map(alignment), rows: vec![headings.map(title)] }
    }

    pub fn push(&mut self, row: [String; N]) {
        self.rows.push(row);
    }
}

impl<const N: usize> fmt::Display for Table<N> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let width =
            |column: usize| self.rows.iter().map(|row| measure_text_width(&row[column])).max();
        let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
        for row in &self.rows {
            let cells: [_; N] = std::array::from_fn(|column| {
                pad_str(&row[column], widths[column], self.alignments[column], None)
            });
            writeln!(out, "{}", cells.join("  ").trim_end())?;
        }
        Ok(())
    }
}

pub fn percent(probability: f64) -> String {
    match probability < 0.00005 {
        true => "<0.01%".into(),
        false => format!("{:.2}%", 100.0 * probability),
    }
}

/// As long as the probability, to an eighth of a cell.
pub fn bar(probability: f64) -> String {
    const PARTS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
    let eighths = (probability * (8 * BAR_CELLS) as f64).round() as usize;
    style("█".repeat(eighths / 8) + PARTS[eighths % 8]).cyan().to_string()
}

#[test]
fn columns_align_by_width_on_screen() {
    console::set_colors_enabled(false);
    let mut table = Table::new(["token", ">p", ""]);
    table.push(["日本語".into(), percent(0.5), bar(0.5)]);
    table.push(["a".into(), percent(0.03), bar(0.03)]);
    assert_eq!(
        table.to_string(),
        "token        p\n日本語  50.00%  ██████████\na        3.00%  ▋\n"
    );
}
