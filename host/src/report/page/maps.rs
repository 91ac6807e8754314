//! Misses by place: in an operand, in a set, or in the address space. Large ones are binned.

use std::ops::Range;

use tilewright_core::matrix::Size;

use crate::analysis::{LevelAnalysis, LineMisses};
use crate::report::chart::Drawing;
use crate::report::chart::axis::{self, Axis, Spacing};
use crate::report::chart::heat::{self, Grid, Panel, Ramp};
use crate::report::document::Section;
use crate::table::thousands;

const MOST_CELLS_A_SIDE: usize = 64;
const MOST_SET_CELLS: usize = 128;
const MOST_ADDRESS_ROWS: usize = 32;
const LONGEST_UNWRAPPED_VECTOR: usize = 8;

/// The shape in which an operand is drawn. It is the operand's own, except that a long vector is wrapped into rows.
pub fn drawn_size(size: Size) -> Size {
    if size.rows != 1 || size.cols <= LONGEST_UNWRAPPED_VECTOR {
        return size;
    }
    let cols = size.cols.isqrt().next_power_of_two();
    Size::new(size.cols.div_ceil(cols), cols)
}

/// `0..len` in at most `most` pieces. All but the last are equal, since unequal ones would show as a pattern.
fn bins(len: usize, most: usize) -> impl ExactSizeIterator<Item = Range<usize>> {
    let width = len.div_ceil(most).max(1);
    (0..len).step_by(width).map(move |start| start..len.min(start + width))
}

/// `line_misses` gives the misses of the line that holds an entry. A cell shows the mean over its entries.
pub fn operand(name: &str, size: Size, misses: u64, line_misses: impl Fn(usize, usize) -> u64) -> Panel {
    let drawn = drawn_size(size);
    let mean = |rows: Range<usize>, cols: Range<usize>| {
        let cells = rows.flat_map(|row| cols.clone().map(move |col| (row, col)));
        let entries = cells.map(|(row, col)| if drawn == size { (row, col) } else { (0, row * drawn.cols + col) });
        let (sum, count) = entries
            .filter(|&(_, col)| col < size.cols)
            .fold((0, 0), |(sum, count), (row, col)| (sum + line_misses(row, col), count + 1));
        sum as f64 / count.max(1) as f64
    };
    let across = || bins(drawn.cols, MOST_CELLS_A_SIDE);
    let values = bins(drawn.rows, MOST_CELLS_A_SIDE).flat_map(|rows| across().map(move |cols| (rows.clone(), cols)));
    let grid = Grid { cols: across().len(), values: values.map(|(rows, cols)| mean(rows, cols)).collect() };
    let [least, most] =
        [grid.values.iter().copied().filter(|&value| value > 0.0).fold(grid.most(), f64::min), grid.most()]
            .map(axis::short);
    Panel {
        name: if size.rows == 1 { format!("{name} ({})", size.cols) } else { format!("{name} ({size})") },
        figure: format!("{} misses", thousands(misses)),
        aspect: drawn.rows as f64 / drawn.cols as f64,
        detail: if least == most { format!("{most} a line") } else { format!("{least} to {most} a line") },
        grid,
    }
}

/// A chart for each kernel's operands, all on one scale. `level` is empty in the laboratory.
pub fn add_operands(section: &mut Section, level: &str, subtitle: &str, kernels: &[(&str, Vec<Panel>)]) {
    let panels = kernels.iter().flat_map(|(_, panels)| panels);
    let ramp = Ramp::logarithmic("misses a line", panels.map(|panel| panel.grid.most()).fold(0.0, f64::max));
    for (kernel, panels) in kernels.iter().filter(|(_, panels)| !panels.is_empty()) {
        let name = format!("{kernel} {level}");
        let chart = heat::panels(panels, &ramp).titled(format!("{} misses", name.trim_end()), subtitle);
        section.chart(&format!("operands-{}", name.trim_end()), chart);
    }
}

/// A row for each run of one cache.
pub fn sets(sets: usize, runs: &[(&str, &[LineMisses])]) -> Drawing {
    let row = |&(name, lines): &(&str, &[LineMisses])| {
        let mut by_set = vec![0; sets];
        lines.iter().for_each(|line| by_set[(line.line % sets as u64) as usize] += line.misses);
        let mean = by_set.iter().sum::<u64>().max(1) as f64 / sets as f64;
        let busiest = |bin: Range<usize>| by_set[bin].iter().max().map_or(0.0, |&misses| misses as f64 / mean);
        let values: Vec<f64> = bins(sets, MOST_SET_CELLS).map(busiest).collect();
        (name.to_owned(), Grid { cols: values.len(), values })
    };
    let rows: Vec<_> = runs.iter().map(row).collect();
    let per_cell = sets.div_ceil(MOST_SET_CELLS);
    let label = if per_cell > 1 { format!("set (a cell shows the busiest of {per_cell})") } else { "set".into() };
    let ramp = Ramp::linear("a set's misses, as a multiple of the mean", most(&rows));
    heat::strips(&rows, &Axis::new(label, Spacing::Linear, axis::whole), sets as f64, &ramp)
}

/// A row for each aligned block of addresses that had a miss, so that the gaps of an address space take no room.
pub fn addresses(level: &LevelAnalysis, lines: &[LineMisses]) -> Drawing {
    let (cols, line_bytes) = (MOST_CELLS_A_SIDE, level.config.line_bytes());
    let blocks = |shift: u32| lines.chunk_by(move |left, right| left.line >> shift == right.line >> shift);
    let fits = |&shift: &u32| blocks(shift).nth(MOST_ADDRESS_ROWS).is_none();
    let shift = (cols.ilog2()..u64::BITS).find(fits).expect("the widest blocks are two");
    let row = |block: &[LineMisses]| {
        let (first, mut values) = (block[0].line >> shift << shift, vec![0.0; cols]);
        for line in block {
            values[((line.line - first) >> (shift - cols.ilog2())) as usize] += line.misses as f64;
        }
        (format!("{:#x}", first * line_bytes), Grid { cols, values })
    };
    let rows: Vec<_> = blocks(shift).map(row).collect();
    let row_bytes = 2_f64.powi(shift as i32) * line_bytes as f64;
    let ramp = Ramp::logarithmic(&format!("misses in {}", axis::bytes(row_bytes / cols as f64)), most(&rows));
    heat::strips(&rows, &Axis::new("offset from the row's address", Spacing::Linear, axis::bytes), row_bytes, &ramp)
}

fn most(rows: &[(String, Grid)]) -> f64 {
    rows.iter().map(|(_, grid)| grid.most()).fold(0.0, f64::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_is_the_mean_of_its_entries() {
        let panel = operand("A", Size::new(128, 2), 0, |row, col| (10 * row + col) as u64);
        assert_eq!((panel.grid.cols, panel.grid.values.len()), (2, 128));
        assert_eq!(panel.grid.values[..4], [5.0, 6.0, 25.0, 26.0]);
    }

    #[test]
    fn a_vector_is_wrapped_and_its_last_row_left_blank() {
        let panel = operand("x", Size::new(1, 18), 0, |_, col| col as u64 + 1);
        assert_eq!(panel.grid.cols, 4);
        assert_eq!(panel.grid.values[14..], [15.0, 16.0, 17.0, 18.0, 0.0, 0.0]);
    }
}
