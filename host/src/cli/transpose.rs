//! `tilewright transpose`.

use std::path::PathBuf;

use super::output::matrix::{MatrixOutput, read};
use super::{Result, Stdout, options};
use crate::files::matrix::{self, Entries, Matrix, Order, Shape, with_entries};
use tilewright_gemm::{Element, Engine, MatrixMut, MatrixRef};

const EXAMPLES: &str = "\
Examples:
  tilewright transpose A.npy -o B.npy
  tilewright transpose table.csv

The result keeps the entries' type. As in NumPy, a 1-D array is its own transpose.
TILEWRIGHT_NUM_THREADS caps the threads, and TILEWRIGHT_ISA forces a back end.";

/// Transpose a matrix file with the SIMD transpose
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The matrix: .npy, .npz, Matrix Market or delimited text, or - for standard input
    a: PathBuf,

    #[command(flatten)]
    threads: options::Threads,

    #[command(flatten)]
    output: MatrixOutput,
}

impl Args {
    pub fn run(self, out: &mut Stdout) -> Result {
        let engine = self.threads.apply(options::engine(None)?);
        self.output.deliver(out, || transposed(&engine, read(&self.a)?))
    }
}

fn transposed(engine: &Engine, matrix: Matrix) -> Result<Matrix> {
    let Shape::Matrix { rows, cols } = matrix.shape else { return Ok(matrix) };
    let entries = match matrix.order {
        // Its columns, one after another, already are the rows of the result.
        Order::ColumnMajor => matrix.entries,
        Order::RowMajor => with_entries!(matrix.entries, values => Entries::from(reorder(engine, values, rows, cols)?)),
    };
    Ok(Matrix { shape: Shape::Matrix { rows: cols, cols: rows }, order: Order::RowMajor, entries })
}

fn reorder<T: Element + Default>(engine: &Engine, mut values: Vec<T>, rows: usize, cols: usize) -> Result<Vec<T>> {
    if rows == cols {
        engine.transpose_in_place(MatrixMut::row_major(&mut values, rows, cols)?)?;
        return Ok(values);
    }
    let mut result = matrix::zeros(values.len())?;
    engine.transpose(MatrixRef::row_major(&values, rows, cols)?, MatrixMut::row_major(&mut result, cols, rows)?)?;
    Ok(result)
}
