//! Text in columns.

use console::{Alignment, measure_text_width, pad_str};

/// Lines the rows up in columns, each behind `margin`.
pub fn table(rows: &[Vec<String>], margin: &str) -> String {
    let width_of = |column: usize| {
        let cells = rows.iter().filter_map(|row| row.get(column));
        cells
            .map(|cell| measure_text_width(cell))
            .max()
            .unwrap_or(0)
    };
    let mut text = String::new();
    for row in rows {
        let padded = row
            .iter()
            .enumerate()
            .map(|(column, cell)| pad_str(cell, width_of(column), Alignment::Left, None));
        text += &format!(
            "{margin}{}\n",
            padded.collect::<Vec<_>>().join("  ").trim_end()
        );
    }
    text
}
