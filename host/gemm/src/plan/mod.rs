//! Chooses how to compute a product, from its shape, its strides and the caches.
//!
//! [`plan`] makes every choice, and `gemm`, batches, packed layers and the simulated kernel all run its [`Plan`]:
//!
//! 1. A product that is too small to pay for more thought takes a [`shortcut`].
//! 2. For any other, [`method`] estimates which kernel is cheapest, and whether the transposed product is.
//! 3. A few last columns may become a product of their own, as [`division`] decides.
//! 4. Each of those products gets a [`path`]: a [`sweep`] if it is thin or of middling size, and cache blocks from
//!    [`blocking`] if it is large.
//!
//! A small product that will run many times can afford more thought. `bands` plans a kernel that is generated for it.
//!
//! The numbers behind these choices are in [`crate::tuning`]. A plan never depends on the number of threads, which is one
//! reason why the result doesn't either.

#[cfg(feature = "std")]
pub(crate) mod bands;
pub(crate) mod blocking;
mod caches;
pub(crate) mod division;
pub(crate) mod method;
pub(crate) mod path;
mod regime;
pub(crate) mod schedule;
pub(crate) mod shortcut;
pub(crate) mod sweep;

pub use caches::CacheSizes;

use crate::arch::Scalar;
use crate::kernel::product::Product;
use crate::kernel::table::Kernels;
use blocking::BlockPlanner;
use division::{Sharing, edge_cols, is_brief};
use method::{Kernel, Method};
use path::{Path, Scratch};
use schedule::{LayerSchedule, Tile};
use shortcut::{Shortcut, is_tiny};
use sweep::Sweep;

/// How to compute a product.
///
/// A plan holds no address, so it can be stored and shared. It serves every product that has the same settings, shape and
/// strides, and whose factors are zero exactly if the planned ones were.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Plan {
    /// Whether the route is for `Cᵀ = Bᵀ·Aᵀ`.
    pub(crate) is_transposed: bool,
    pub(crate) route: Route,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Route {
    Shortcut(Shortcut),
    /// One kernel computes all of C.
    Whole(Step),
    WithEdge(EdgeSteps),
    /// The route of every product with a [packed B](FormOfB::Packed), and of no other.
    #[cfg_attr(not(feature = "alloc"), expect(dead_code, reason = "a packed matrix needs a heap"))]
    Layer(LayerSchedule),
}

/// How one kernel computes C, or some of its columns.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    pub(crate) kernel: Kernel,
    pub(crate) path: Path,
    /// This is `None` for a step that is too brief to be shared among threads.
    pub(crate) sharing: Option<Sharing>,
}

/// The steps for a C whose last columns, from `first_edge_col` on, are a product of their own.
#[derive(Clone, Copy, Debug)]
pub(crate) struct EdgeSteps {
    pub(crate) main: Step,
    first_edge_col: usize,
    is_edge_transposed: bool,
    edge: Step,
}

/// How B is stored.
#[derive(Clone, Copy)]
pub(crate) enum FormOfB {
    /// As its strides say.
    Strided,
    /// In panels for this tile. Only its shape counts.
    #[cfg_attr(not(feature = "alloc"), expect(dead_code, reason = "a packed matrix needs a heap"))]
    Packed(Tile),
}

/// What a plan depends on, apart from the product. Each is asked for only when it is needed, because finding the caches'
/// sizes would take longer than a tiny product.
pub(crate) trait Settings<T: 'static>: Copy {
    fn kernels(self) -> &'static Kernels<T>;
    /// Whether the user has chosen the block sizes.
    fn has_chosen_blocks(self) -> bool;
    fn block_planner(self) -> BlockPlanner<T>;
}

impl<T: Copy> Settings<T> for BlockPlanner<T> {
    fn kernels(self) -> &'static Kernels<T> {
        self.kernels
    }

    fn has_chosen_blocks(self) -> bool {
        self.blocks.is_some()
    }

    fn block_planner(self) -> Self {
        self
    }
}

/// Plans a product, and passes `then` the plan and the product, transposed if the plan says so.
///
/// The plan is passed on rather than returned for the sake of tiny products. If `then` runs it and is inlined, their shortcut
/// compiles to a direct call of its kernel, and no plan is ever written to memory. [`Plan::new`] returns the plan instead.
#[inline(always)]
pub(crate) fn plan<T: Scalar, R>(
    settings: impl Settings<T>,
    product: &Product<T>,
    form_of_b: FormOfB,
    then: impl FnOnce(&Plan, &Product<T>) -> R,
) -> R {
    if let FormOfB::Packed(tile) = form_of_b {
        let route = Route::Layer(settings.block_planner().layer_schedule(tile, product));
        then(&Plan { is_transposed: false, route }, product)
    } else if is_tiny(&settings.kernels().tuning, product) {
        then(&Plan { is_transposed: false, route: Route::Shortcut(Shortcut::Small) }, product)
    } else if product.c.is_by_columns() {
        plan_transposed(settings, product, then)
    } else {
        plan_any(settings, product, false, then)
    }
}

/// The kernels write along the rows of C. Most callers have seen to that, so this is kept out of their way.
#[inline(never)]
fn plan_transposed<T: Scalar, R>(
    settings: impl Settings<T>,
    product: &Product<T>,
    then: impl FnOnce(&Plan, &Product<T>) -> R,
) -> R {
    let product = &product.copied_by_fields().transposed();
    if is_tiny(&settings.kernels().tuning, product) {
        then(&Plan { is_transposed: true, route: Route::Shortcut(Shortcut::Small) }, product)
    } else {
        plan_any(settings, product, true, then)
    }
}

/// Does as [`plan`] for any strided B. It is a call of its own, so that the tiniest products need not save registers for it.
#[inline(never)]
fn plan_any<T: Scalar, R>(
    settings: impl Settings<T>,
    product: &Product<T>,
    is_transposed: bool,
    then: impl FnOnce(&Plan, &Product<T>) -> R,
) -> R {
    match Shortcut::find(settings.kernels(), product) {
        Some(shortcut) => then(&Plan { is_transposed, route: Route::Shortcut(shortcut) }, product),
        None => plan_by_cost(settings, product, is_transposed, then),
    }
}

/// The rest of [`plan`], for a product that takes no shortcut. `was_transposed` says whether it has been transposed already.
#[inline(never)]
fn plan_by_cost<T: Scalar, R>(
    settings: impl Settings<T>,
    product: &Product<T>,
    was_transposed: bool,
    then: impl FnOnce(&Plan, &Product<T>) -> R,
) -> R {
    let method = choose_method(settings, product);
    let product = if method.is_transposed { &product.copied_by_fields().transposed() } else { product };
    let is_transposed = was_transposed != method.is_transposed;
    if let Some(cols) = edge_cols(settings.kernels(), method.kernel, product) {
        return then(&Plan { is_transposed, route: Route::WithEdge(EdgeSteps::new(settings, product, cols)) }, product);
    }
    Step::plan(
        settings,
        method.kernel,
        product,
        #[inline(always)]
        |step| then(&Plan { is_transposed, route: Route::Whole(step) }, product),
    )
}

/// The cheapest method that the settings allow. Chosen block sizes name the rows and columns of C, so C isn't transposed
/// where they apply.
#[inline(always)]
fn choose_method<T: Scalar>(settings: impl Settings<T>, product: &Product<T>) -> Method {
    let method = Method::cheapest(settings.kernels(), product);
    let is_fixed = settings.has_chosen_blocks() && method.kernel == Kernel::OuterProducts && product.c.cols > 1;
    Method { is_transposed: method.is_transposed && !is_fixed, ..method }
}

impl Plan {
    /// What [`plan`] chooses, for a caller that keeps it.
    #[inline(always)]
    pub(crate) fn new<T: Scalar>(settings: impl Settings<T>, product: Product<T>, form_of_b: FormOfB) -> Self {
        plan(settings, &product, form_of_b, |plan, _| *plan)
    }
}

impl EdgeSteps {
    /// Plans outer products whose last `cols` columns are computed apart.
    #[inline(never)]
    fn new<T: Scalar>(settings: impl Settings<T>, product: &Product<T>, cols: usize) -> Self {
        let first_edge_col = product.c.cols - cols;
        let [main, edge] = product.split_cols(first_edge_col);
        let method = choose_method(settings, &edge);
        Self {
            main: Step::new(settings, Kernel::OuterProducts, &main),
            first_edge_col,
            is_edge_transposed: method.is_transposed,
            edge: Step::new(settings, method.kernel, &edge.transposed_if(method.is_transposed)),
        }
    }

    /// Each step with its part of `product`. If that is only a corner of the planned product, the edge's part may be empty.
    #[inline(always)]
    pub(crate) fn with_parts<T: Scalar>(&self, product: &Product<T>) -> [(&Step, Product<T>); 2] {
        let [main, edge] = product.split_cols(self.first_edge_col.min(product.c.cols));
        [(&self.main, main), (&self.edge, edge.transposed_if(self.is_edge_transposed))]
    }
}

impl Step {
    /// Plans a product that isn't empty, and that has been transposed if the method of `kernel` says so.
    fn new<T: Scalar>(settings: impl Settings<T>, kernel: Kernel, product: &Product<T>) -> Self {
        Self::plan(settings, kernel, product, |step| step)
    }

    /// The same, but passes the step to `then`. A step that is returned is copied in wider pieces than it was written in, and
    /// waiting for those stores would take as long as the planning.
    #[inline(always)]
    fn plan<T: Scalar, R>(
        settings: impl Settings<T>,
        kernel: Kernel,
        product: &Product<T>,
        then: impl FnOnce(Self) -> R,
    ) -> R {
        let kernels = settings.kernels();
        if is_brief(&kernels.tuning, product.shape()) {
            if !settings.has_chosen_blocks()
                && let Some(sweep) = Sweep::new(kernels, kernel, product)
            {
                return then(Self { kernel, path: Path::Sweep(sweep), sharing: None });
            }
            if let Some(path) = Path::without_blocks(&kernels.tuning, kernel, product) {
                return then(Self { kernel, path: path.narrowed_to_stack(kernels, product), sharing: None });
            }
        }
        then(Self::shared(settings, kernel, product))
    }

    #[inline(never)]
    fn shared<T: Scalar>(settings: impl Settings<T>, kernel: Kernel, product: &Product<T>) -> Self {
        let path = settings.block_planner().path(kernel, product, Scratch::Heap);
        Self { kernel, path, sharing: Some(Sharing::new(settings.kernels(), kernel, product.shape())) }
    }
}
