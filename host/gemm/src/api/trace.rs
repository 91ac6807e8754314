//! The memory accesses of a product, for a cache simulator.
//!
//! They come from the real planner, driver and kernels, which run here over vectors that only report their addresses.
//! Prefetches are left out.

use core::ptr::without_provenance_mut;

use crate::arch::traced::{Access, listen};
use crate::driver::gemm;
use crate::kernel::product::{Product, Shape};
use crate::kernel::table::HasKernels;
use crate::plan::method::Method;
use crate::plan::schedule::BlockSizes;
use crate::plan::{
    Buffers, CacheSizes, Path, Planner, Scratch, edge_cols, has_tiny_b, is_lone_tile, is_small, piece_length,
};
use crate::runtime::engine::Engine;
use crate::view::raw::RawMatrix;

/// An array that a product accesses. The order of the variants is the order of the `starts` of [`Trace::run`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Array {
    A,
    B,
    C,
    /// This also holds any copy of C, and any partial sum.
    PackedA,
    PackedB,
}

/// How a product is cut up. A product that needs no cache blocks has one block that covers it.
#[derive(Clone, Copy, Debug)]
pub struct Blocking {
    /// The sizes of the cache blocks.
    pub blocks: BlockSizes,
    /// MR, the rows of the register tile.
    pub tile_rows: usize,
    /// NR, the columns of the register tile.
    pub tile_cols: usize,
}

/// `C = A·B` on row-major operands, as an engine computes it on one thread.
#[derive(Clone, Copy, Debug)]
pub struct Trace {
    engine: Engine,
    shape: Shape,
    /// The number of unused elements after each row.
    pad: usize,
    is_transposed: bool,
    path: Path,
    edge: Option<Edge>,
    buffers: Buffers<usize>,
    /// The cache blocks and the register tile that the product uses.
    pub blocking: Blocking,
    run: fn(&Self, Shape, [usize; 5]),
}

/// The last columns of the turned product, if they are [a product of their own](edge_cols).
#[derive(Clone, Copy, Debug)]
struct Edge {
    first_col: usize,
    is_transposed: bool,
    path: Path,
}

impl Trace {
    /// Plans the product for `T`, which is `f32` or `f64`, and for these caches or else this machine's.
    pub fn new<T: HasKernels>(engine: Engine, caches: Option<CacheSizes>, shape: Shape, pad: usize) -> Self {
        let caches = caches.unwrap_or_else(|| engine.planner::<T>().caches);
        let (planner, product) = (Planner { caches, ..engine.planner::<T>() }, product::<T>(shape, pad, [0; 5]));
        let is_lone_tile = is_lone_tile(planner.kernels, &product);
        let method = (!is_lone_tile && !is_small(&product) && !has_tiny_b(&product) && !product.only_scales_c())
            .then(|| engine.method(&product));
        let is_transposed = method.is_some_and(|method| method.is_transposed);
        let (mut turned, mut edge) = (product.transposed_if(is_transposed), None);
        let mut edge_buffers = Buffers::default();
        if let Some(cols) = method.and_then(|method| edge_cols(planner.kernels, method.kernel, &turned)) {
            let [main, rest] = turned.split_cols(turned.c.cols - cols);
            let Method { kernel, is_transposed } = engine.method(&rest);
            let path = planner.path(kernel, &rest.transposed_if(is_transposed), Scratch::Heap);
            edge_buffers = path.buffer_lengths(&rest.transposed_if(is_transposed));
            (turned, edge) = (main, Some(Edge { first_col: main.c.cols, is_transposed, path }));
        }
        let unplanned = if is_lone_tile { Path::LoneTile } else { Path::Direct };
        let path = method.map_or(unplanned, |method| planner.path(method.kernel, &turned, Scratch::Heap));
        let unlimited = BlockSizes { rows: usize::MAX, inner: usize::MAX, cols: usize::MAX };
        let schedule = match path {
            Path::Blocked(schedule) if !is_transposed => schedule,
            _ => Planner { blocks: Some(unlimited), ..planner }.schedule(&product),
        };
        let blocking =
            Blocking { blocks: schedule.blocks, tile_rows: schedule.tile.rows, tile_cols: schedule.tile.cols() };
        let Buffers { a, b, c } = path.buffer_lengths(&turned);
        let buffers = Buffers { a: a.max(edge_buffers.a), b: b.max(edge_buffers.b), c: c.max(edge_buffers.c) };
        Self { engine, shape, pad, is_transposed, path, edge, buffers, blocking, run: Self::run_as::<T> }
    }

    /// The number of elements in an array, which is zero for a buffer that this product doesn't use.
    pub fn length(&self, array: Array) -> usize {
        let Shape { rows, inner, cols } = self.shape;
        match array {
            Array::A => rows * (inner + self.pad),
            Array::B => inner * (cols + self.pad),
            Array::C => rows * (cols + self.pad),
            Array::PackedA => self.buffers.a + self.buffers.c + piece_length(self.shape).map_or(0, |_| rows * cols),
            Array::PackedB => self.buffers.b,
        }
    }

    /// Passes `listener` the accesses for `corner`, which is the whole product or a part that starts at its first
    /// entries. `starts` has the address of each [`Array`], counted in elements.
    pub fn run(&self, corner: Shape, starts: [usize; 5], listener: &mut dyn FnMut(Access)) {
        listen(listener, || (self.run)(self, corner, starts));
    }

    fn run_as<T: HasKernels>(&self, corner: Shape, starts: [usize; 5]) {
        let whole = product::<T>(self.shape, self.pad, starts);
        let part = whole.k_range(0..corner.inner).part(0..corner.rows, 0..corner.cols);
        let part = part.transposed_if(self.is_transposed);
        let [part, rest] = part.split_cols(self.edge.map_or(usize::MAX, |edge| edge.first_col).min(part.c.cols));
        let (kernels, [.., a, b]) = (T::traced_kernels(self.engine.isa()), starts.map(address::<T>));
        let buffers = Buffers { a, b, c: a.wrapping_add(self.buffers.a) };
        // SAFETY: traced kernels use no special instructions, and never dereference an operand or a buffer.
        let multiply = |product: &Product<T>| unsafe { gemm::run(kernels, &self.path, product, buffers) };
        match piece_length(self.shape).filter(|&length| length < corner.inner) {
            _ if part.only_scales_c() => {}
            // SAFETY: as above.
            Some(length) => unsafe {
                let add = |from, to| (kernels.add_block)(from, to);
                gemm::sum_pieces(&part, length, buffers.c.wrapping_add(self.buffers.c), multiply, add)
            },
            None => multiply(&part),
        }
        if let Some(Edge { is_transposed, path, .. }) = self.edge.filter(|_| !rest.only_scales_c()) {
            // SAFETY: as above.
            unsafe { gemm::run(kernels, &path, &rest.transposed_if(is_transposed), buffers) }
        }
    }
}

fn address<T>(element: usize) -> *mut T {
    without_provenance_mut(element.wrapping_mul(size_of::<T>()))
}

fn product<T: HasKernels>(Shape { rows, inner, cols }: Shape, pad: usize, [a, b, c, ..]: [usize; 5]) -> Product<T> {
    let matrix = |start, rows, cols| RawMatrix::row_major(address(start), rows, cols, cols + pad);
    let (a, b, c) = (matrix(a, rows, inner), matrix(b, inner, cols), matrix(c, rows, cols));
    Product { alpha: T::ONE, a, b, beta: T::ZERO, c }
}
