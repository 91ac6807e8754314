//! The built-in experiments: check the inputs, lay them out, run a kernel, and report.

use super::setup::{Input, check_dimensions, check_inputs};
use super::{Lab, LabError, Observer, Run, Setup, Word, limits};
use crate::ShapeError;
use crate::cache::Counters;
use crate::kernel::axpy_dot::{AxpyDot, Weights};
use crate::kernel::matmul::Matmul;
use crate::kernel::transpose::Transpose;
use crate::matrix::{AnyLayout, MatMut, MatRef, Matrix, Size, Storage};
use crate::memory::Span;
use crate::schedule::{Recursion, Schedule, Shape, Tile};

/// The outcome of a product or a transpose.
///
/// ```
/// use tilewright_core::kernel::matmul;
/// use tilewright_core::lab::{Lab, Setup};
/// use tilewright_core::schedule::Shape;
///
/// let mut lab = Lab::<i32, 2, 8, 64>::new();
/// let report = lab.matmul(Setup::new(2, 2), &matmul::ijk(), Shape::new(1, 2, 1), &[1, 2], &[3, 4], ())?;
/// assert!(report.values().eq([11]) && report.counters.accesses == 5);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Report<'s, W> {
    /// The cache's counters at the end of the run.
    pub counters: Counters,
    /// The calls and depth of a recursive transpose. Zero for any other kernel.
    pub recursion: Recursion,
    /// The result, as the closing flush left it in backing memory.
    pub result: MatRef<'s, W, AnyLayout>,
}

impl<'s, W: Copy> Report<'s, W> {
    /// The entries of the result, row by row.
    pub fn values(&self) -> impl Iterator<Item = W> + use<'s, W> {
        self.result.iter().copied()
    }
}

/// The outcome of axpy and dot.
///
/// ```
/// use tilewright_core::kernel::axpy_dot::{AxpyDot, Weights};
/// use tilewright_core::lab::{Lab, Setup};
///
/// let mut lab = Lab::<i32, 2, 8, 64>::new();
/// let report = lab.axpy_dot(Setup::new(2, 2), AxpyDot::TwoPass, Weights { alpha: 1, beta: 2 }, &[1], &[3], ())?;
/// assert_eq!((report.z, report.dot), (&[7][..], 49));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct DotReport<'s, W> {
    /// The cache's counters at the end of the run.
    pub counters: Counters,
    /// The value of `z · z`. Only `i64` words are certain to hold it exactly.
    pub dot: W,
    /// `z` in backing memory: zeros, if the kernel was fused.
    pub z: &'s [W],
}

/// A matrix in the laboratory's memory.
struct Stored<W> {
    span: Span<W>,
    size: Size,
    layout: AnyLayout,
}

impl<W: Word> Stored<W> {
    /// Entries beyond those given stay zero.
    fn new<O: Observer<W>>(
        run: &mut Run<'_, W, O>,
        storage: Storage,
        size: Size,
        entries: &[W],
    ) -> Result<Self, LabError> {
        let layout = storage.layout(size)?;
        let span = run.reserve(layout.footprint())?;
        let mut matrix = MatMut::with_layout(run.image(span), size.rows, size.cols, layout)?;
        let mut entries = entries.iter();
        for i in 0..size.rows {
            for (j, &value) in (0..size.cols).zip(&mut entries) {
                if let Some(word) = matrix.get_mut(i, j) {
                    *word = value;
                }
            }
        }
        Ok(Self { span, size, layout })
    }

    fn source(&self) -> Result<Matrix<&Span<W>, AnyLayout>, ShapeError> {
        Matrix::with_layout(&self.span, self.size.rows, self.size.cols, self.layout)
    }

    fn target(&mut self) -> Result<Matrix<&mut Span<W>, AnyLayout>, ShapeError> {
        Matrix::with_layout(&mut self.span, self.size.rows, self.size.cols, self.layout)
    }

    fn report<O: Observer<W>>(self, run: Run<'_, W, O>, recursion: Recursion) -> Result<Report<'_, W>, LabError> {
        let finished = run.finish()?;
        let result = MatRef::with_layout(finished.words(self.span), self.size.rows, self.size.cols, self.layout)?;
        Ok(Report { counters: finished.counters, recursion, result })
    }
}

fn check_transpose<W: Word>(setup: Setup, schedule: &impl Schedule, size: Size, a: &[W]) -> Result<(), LabError> {
    check_dimensions(&[size.rows, size.cols], limits::DIMENSION)?;
    setup.check(schedule.extents())?;
    check_inputs(&[Input { name: 'A', entries: a, expected: size.rows * size.cols }], limits::ENTRY)
}

impl<W: Word, const FRAMES: usize, const DATA: usize, const IMAGE: usize> Lab<W, FRAMES, DATA, IMAGE> {
    /// Multiplies the row-major `a` and `b` into a zero C.
    pub fn matmul(
        &mut self,
        setup: Setup,
        kernel: &impl Matmul,
        shape: Shape,
        a: &[W],
        b: &[W],
        observer: impl Observer<W>,
    ) -> Result<Report<'_, W>, LabError> {
        check_dimensions(&[shape.rows, shape.inner, shape.cols], limits::DIMENSION)?;
        setup.check(kernel.extents())?;
        let inputs = [
            Input { name: 'A', entries: a, expected: shape.rows * shape.inner },
            Input { name: 'B', entries: b, expected: shape.inner * shape.cols },
        ];
        check_inputs(&inputs, limits::FACTOR)?;

        let mut run = self.start(setup, observer)?;
        let [a_size, b_size, c_size] = shape.operands();
        let a = Stored::new(&mut run, setup.storage, a_size, a)?;
        let b = Stored::new(&mut run, setup.storage, b_size, b)?;
        let mut c = Stored::new(&mut run, setup.storage, c_size, &[])?;
        kernel.run(&mut run, a.source()?, b.source()?, c.target()?)?;
        c.report(run, Recursion::default())
    }

    /// Transposes the row-major `a` into a second operand. With flat storage, the addresses of its loads are the
    /// source offsets in the order visited.
    pub fn transpose(
        &mut self,
        setup: Setup,
        kernel: &Transpose<impl Schedule>,
        size: Size,
        a: &[W],
        observer: impl Observer<W>,
    ) -> Result<Report<'_, W>, LabError> {
        check_transpose(setup, &kernel.schedule, size, a)?;
        let mut run = self.start(setup, observer)?;
        let a = Stored::new(&mut run, setup.storage, size, a)?;
        let mut b = Stored::new(&mut run, setup.storage, size.transposed(), &[])?;
        kernel.run(&mut run, a.source()?, b.target()?)?;
        b.report(run, kernel.schedule.recursion(Tile::whole(size)))
    }

    /// Transposes the row-major `side × side` matrix `a` in place.
    pub fn transpose_in_place(
        &mut self,
        setup: Setup,
        kernel: &Transpose<impl Schedule>,
        side: usize,
        a: &[W],
        observer: impl Observer<W>,
    ) -> Result<Report<'_, W>, LabError> {
        let size = Size::new(side, side);
        check_transpose(setup, &kernel.schedule, size, a)?;
        let mut run = self.start(setup, observer)?;
        let mut a = Stored::new(&mut run, setup.storage, size, a)?;
        kernel.run_in_place(&mut run, a.target()?)?;
        a.report(run, kernel.schedule.recursion(Tile::whole(size)))
    }

    /// Computes `z · z` for `z = αx + βy`. The operands are `x`, `y` and `z`, of the length of `x`.
    pub fn axpy_dot(
        &mut self,
        setup: Setup,
        kernel: AxpyDot,
        weights: Weights<W>,
        x: &[W],
        y: &[W],
        observer: impl Observer<W>,
    ) -> Result<DotReport<'_, W>, LabError> {
        check_dimensions(&[x.len()], limits::LENGTH)?;
        setup.check(None)?;
        let inputs = [
            Input { name: 'x', entries: x, expected: x.len() },
            Input { name: 'y', entries: y, expected: x.len() },
            Input { name: 'α', entries: &[weights.alpha], expected: 1 },
            Input { name: 'β', entries: &[weights.beta], expected: 1 },
        ];
        check_inputs(&inputs, limits::FACTOR)?;

        let mut run = self.start(setup, observer)?;
        let (x, y, mut z) = (run.place(x)?, run.place(y)?, run.reserve(x.len())?);
        let dot = kernel.run(&mut run, weights, &x, &y, &mut z)?;
        let finished = run.finish()?;
        Ok(DotReport { counters: finished.counters, dot, z: finished.words(z) })
    }
}
