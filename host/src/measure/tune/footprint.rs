//! A closed-form estimate of a tiling's traffic, which tells the search where to start.
//!
//! A tiled product is a nest of six loops. Take the outermost loop whose single iteration fits in the cache. The data
//! that its iterations share stays cached, so each execution of that loop moves each line that it touches once.

use tilewright_core::schedule::Shape;

use super::problem::{Candidate, TileProblem};

/// Along the rows, the inner extent and the columns.
type Extents = [usize; 3];

const ROWS: usize = 0;
const INNER: usize = 1;
const COLS: usize = 2;

/// The lines that `candidate` moves through an ideal cache of `capacity` lines.
pub fn lines_moved(problem: &TileProblem, candidate: Candidate, capacity: f64) -> f64 {
    let (whole, tile) = (extents(problem.shape), extents(candidate.tiling.tile));
    let block = problem.register_block();
    let within_tile = if problem.block.is_some() { [INNER, COLS, ROWS] } else { [COLS, INNER, ROWS] };
    let between_tiles = candidate.tiling.order.name().bytes().rev().map(|letter| match letter {
        b'i' => ROWS,
        b'k' => INNER,
        _ => COLS,
    });
    let loops =
        within_tile.map(|axis| (axis, tile[axis])).into_iter().chain(between_tiles.map(|axis| (axis, whole[axis])));

    let lines = |part: Extents, down: usize, across: usize| {
        let (rows, cols, width) = (part[down] as f64, part[across], whole[across]);
        let line = problem.target.line_words;
        if cols == width && candidate.pad == 0 {
            return (rows * width as f64 / line as f64).ceil();
        }
        // Within a line, rows start at multiples of `aligned`. On average that makes a row reach `line - aligned` words
        // further.
        let aligned = gcd(gcd(line, width + candidate.pad), if cols == width { 0 } else { cols });
        rows * (cols.next_multiple_of(aligned) + line - aligned) as f64 / line as f64
    };
    let operands = [(ROWS, INNER), (INNER, COLS), (ROWS, COLS)];

    let mut part = [block.rows.min(tile[ROWS]), 1, block.cols.min(tile[COLS])];
    for (axis, extent) in loops {
        if operands.iter().map(|&(down, across)| lines(part, down, across)).sum::<f64>() > capacity {
            break;
        }
        part[axis] = extent;
    }
    let [a, b, c] = operands.map(|(down, across)| {
        let parts = whole[down] as f64 / part[down] as f64 * whole[across] as f64 / part[across] as f64;
        let other = ROWS + INNER + COLS - down - across;
        lines(part, down, across) * parts * whole[other].div_ceil(part[other]) as f64
    });
    a + b + 2.0 * c
}

fn extents(shape: Shape) -> Extents {
    [shape.rows, shape.inner, shape.cols]
}

fn gcd(first: usize, second: usize) -> usize {
    if second == 0 { first } else { gcd(second, first % second) }
}
