//! `tilewright multiply`.

mod exact;
mod product;

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use num_complex::Complex;

use super::error::InFile;
use super::output::matrix::{MatrixOutput, read};
use super::{Error, Result, Stdout, options};
use crate::files::matrix::{self, Entries, Matrix, Order};
use product::FileProduct;
use tilewright_gemm::{BlockSizes, Engine};

const EXAMPLES: &str = "\
Examples:
  tilewright multiply A.npy B.npy -o C.npy
  tilewright multiply a.csv b.csv
  tilewright multiply data.npz:A x.mtx.gz -o y.csv --threads 1

The result has the shape and type of NumPy's `A @ B`. A product of integers is exact, or is refused if it overflows.
TILEWRIGHT_NUM_THREADS caps the threads, and TILEWRIGHT_ISA forces a back end.";

/// Multiply two matrix files with the SIMD GEMM
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The left matrix: .npy, .npz, Matrix Market or delimited text, or - for standard input
    a: PathBuf,

    /// The right matrix
    b: PathBuf,

    /// The GEMM's block sizes, as `tune` prints them [default: from this machine's caches]
    #[arg(long, value_name = "ROWSxINNERxCOLS", value_parser = options::block_sizes)]
    blocks: Option<BlockSizes>,

    #[command(flatten)]
    threads: options::Threads,

    #[command(flatten)]
    output: MatrixOutput,
}

impl Args {
    pub fn run(self, out: &mut Stdout) -> Result {
        let engine = self.threads.apply(options::engine(self.blocks)?);
        self.output.deliver(out, || multiply_files(engine, &self.a, &self.b))
    }
}

fn multiply_files(engine: Engine, a_path: &Path, b_path: &Path) -> Result<Matrix> {
    let a = read(a_path)?;
    // A file that is given twice is read once. That halves the memory, and standard input can't be read twice.
    let b = if a_path == b_path { None } else { Some(read(b_path)?) };
    let b = b.as_ref().unwrap_or(&a);

    let product = FileProduct::new(engine, &a, b)?;
    let entries = match (&a.entries, &b.entries) {
        (Entries::F32(a), Entries::F32(b)) => product.compute(a, b)?.into(),
        (Entries::I32(a), Entries::I32(b)) => exact::narrow(&product, &exact::multiply(&product, a, b)?)?.into(),
        (Entries::I32(a), Entries::I64(b)) => exact::multiply(&product, a, b)?.into(),
        (Entries::I64(a), Entries::I32(b)) => exact::multiply(&product, a, b)?.into(),
        (Entries::I64(a), Entries::I64(b)) => exact::multiply(&product, a, b)?.into(),
        (Entries::C32(a), Entries::C32(b)) => product.compute(a, b)?.into(),
        (Entries::C32(a), Entries::F32(b)) => product.compute(a, &matrix::convert(b, Complex::from)?)?.into(),
        (Entries::F32(a), Entries::C32(b)) => product.compute(&matrix::convert(a, Complex::from)?, b)?.into(),
        (a @ (Entries::C32(_) | Entries::C64(_)), b) | (a, b @ (Entries::C32(_) | Entries::C64(_))) => {
            product.compute(&complexes(a).in_file(a_path)?, &complexes(b).in_file(b_path)?)?.into()
        }
        (a, b) => product.compute(&floats(a).in_file(a_path)?, &floats(b).in_file(b_path)?)?.into(),
    };
    Ok(Matrix { shape: product.shape, order: Order::RowMajor, entries })
}

/// The entries as complex numbers of `f64`, with none rounded.
fn complexes(entries: &Entries) -> Result<Cow<'_, [Complex<f64>]>> {
    Ok(match entries {
        Entries::C64(values) => values.into(),
        Entries::C32(values) => matrix::convert(values, |it| Complex::new(it.re.into(), it.im.into()))?.into(),
        real => matrix::convert(&floats(real)?, Complex::from)?.into(),
    })
}

/// The entries as `f64`, with none rounded.
fn floats(entries: &Entries) -> Result<Cow<'_, [f64]>> {
    Ok(match entries {
        Entries::C32(_) | Entries::C64(_) => Err(matrix::Error::Complex)?,
        Entries::F64(values) => values.into(),
        Entries::F32(values) => matrix::convert(values, f64::from)?.into(),
        Entries::I32(values) => matrix::convert(values, f64::from)?.into(),
        Entries::I64(values) => match values.iter().find(|&&value| !matrix::is_exact_as_float(value)) {
            Some(value) => Err(Error::new(format!(
                "the integer {value} would be rounded, because the other matrix holds floats; \
                 save both as integers, or both as floats"
            )))?,
            None => matrix::convert(values, |value| value as f64)?.into(),
        },
    })
}
