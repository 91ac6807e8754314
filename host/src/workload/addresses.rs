//! Runs a workload's kernel without data, for the addresses that it touches.

use tilewright_core::kernel::axpy_dot::Weights;
use tilewright_core::kernel::matmul::Matmul;
use tilewright_core::kernel::transpose;
use tilewright_core::matrix::{Layout, Matrix, RowMajor, Storage};
use tilewright_core::memory::{AccessKind, Addressed, Memory, Watcher};
use tilewright_core::schedule::{Schedule, Tile};

use super::Error;
use super::hardware::{Array, Workload};
use super::job::{Job, Product};
use crate::analysis::Tracer;

/// The usual workloads get loops of their own, in which a row is contiguous and a word's size is a constant.
pub fn trace(workload: &Workload, arrays: &[Array], tracer: &mut Tracer<'_>) -> Result<(), Error> {
    match (workload.storage, workload.word_bytes) {
        (Storage::RowMajor { pad }, 4) => trace_rows::<4>(workload, arrays, pad, tracer),
        (Storage::RowMajor { pad }, 8) => trace_rows::<8>(workload, arrays, pad, tracer),
        _ => visit(workload, arrays, &mut |kind, address, bytes| tracer.watch(kind, address, bytes)),
    }
}

fn trace_rows<const BYTES: u32>(
    workload: &Workload,
    arrays: &[Array],
    pad: usize,
    tracer: &mut Tracer<'_>,
) -> Result<(), Error> {
    if let Job::Matmul(shape, Product::Rows(visit)) = &workload.job
        && let Some(line_bytes) = tracer.line_of_certain_repeats().filter(|&line_bytes| line_bytes >= BYTES.into())
    {
        let line_words = (line_bytes / u64::from(BYTES)) as usize;
        visit.tiles(Tile::whole(*shape))?.for_each(|tile| product_by_lines::<BYTES>(tile, arrays, line_words, tracer));
        return Ok(());
    }
    let memory = Words(
        #[inline(always)]
        |kind, word: usize| tracer.watch(kind, word as u64 * u64::from(BYTES), BYTES),
    );
    run(workload, arrays, |array| RowMajor::with_stride(array.size.cols + pad), memory)
}

/// The core's `Rows` body, except that the steps of `j` that stay in the same lines of B and C are counted, not run.
/// They are most of its accesses, and all hits.
#[inline(never)]
fn product_by_lines<const BYTES: u32>(tile: Tile, arrays: &[Array], line_words: usize, tracer: &mut Tracer<'_>) {
    let [a, b, c] = arrays else { return };
    let word = |array: &Array, row, col| array.span.addresses().start + array.layout.offset(row, col);
    let address = |word: usize| word as u64 * u64::from(BYTES);
    let (cols, mut steps_run) = (tile.cols(), 0);
    for i in tile.rows() {
        for k in tile.inner() {
            tracer.watch(AccessKind::Load, address(word(a, i, k)), BYTES);
            let (mut b_kj, mut c_ij) = (word(b, k, cols.start), word(c, i, cols.start));
            let end = c_ij + cols.len();
            while c_ij < end {
                tracer.watch(AccessKind::Load, address(b_kj), BYTES);
                tracer.watch(AccessKind::Load, address(c_ij), BYTES);
                tracer.watch(AccessKind::Store, address(c_ij), BYTES);
                steps_run += 1;
                let to_next_line = line_words - (b_kj & (line_words - 1)).max(c_ij & (line_words - 1));
                b_kj += to_next_line;
                c_ij += to_next_line;
            }
        }
    }
    let steps = tile.rows().len() as u64 * tile.inner().len() as u64 * cols.len() as u64;
    tracer.count_certain_hits(3 * (steps - steps_run));
}

/// Shows `each` the kind, the byte address and the size of every access.
pub fn visit(workload: &Workload, arrays: &[Array], each: &mut dyn FnMut(AccessKind, u64, u32)) -> Result<(), Error> {
    let bytes = workload.word_bytes;
    run(
        workload,
        arrays,
        |array| array.layout,
        Words(|kind, word: usize| each(kind, word as u64 * u64::from(bytes), bytes)),
    )
}

#[inline(always)]
fn run<L: Layout>(
    workload: &Workload,
    arrays: &[Array],
    layout: impl Fn(&Array) -> L,
    mut memory: impl Addressed<()>,
) -> Result<(), Error> {
    if workload.job.problem().shape().is_empty() {
        return Ok(());
    }
    let source = |index: usize| {
        let array = &arrays[index];
        Matrix::with_layout(&array.span, array.size.rows, array.size.cols, layout(array))
    };
    let last = &arrays[arrays.len() - 1];
    let (memory, mut written) = (&mut memory, last.span);
    let target = Matrix::with_layout(&mut written, last.size.rows, last.size.cols, layout(last))?;
    match &workload.job {
        Job::Matmul(_, product) => product.run(memory, source(0)?, source(1)?, target)?,
        Job::Transpose(_, visit) => transpose::tiled(visit.clone()).run(memory, source(0)?, target)?,
        Job::InPlace(_, visit) => transpose::tiled(visit.clone()).run_in_place(memory, target)?,
        Job::AxpyDot(_, kernel) => {
            kernel.run(memory, Weights { alpha: (), beta: () }, source(0)?, source(1)?, target)?
        }
        Job::Packed(..) => {
            let starts = std::array::from_fn(|index| arrays[index].span.addresses().start);
            workload.packed_trace()?.iter().for_each(|trace| trace.run(starts, memory));
        }
    }
    Ok(())
}

/// A memory that passes on the address of each word.
struct Words<F>(F);

impl<F> Memory for Words<F> {}

impl<F: FnMut(AccessKind, usize)> Addressed<()> for Words<F> {
    #[inline(always)]
    fn load_at(&mut self, address: usize) {
        self.0(AccessKind::Load, address);
    }

    #[inline(always)]
    fn store_at(&mut self, address: usize, (): ()) {
        self.0(AccessKind::Store, address);
    }

    /// The built-in kernels stay inside their operands.
    fn outside(&mut self) {}
}
