//! How a kernel reads and writes, so that it is written once and runs against any memory.
//!
//! A kernel takes one `&mut impl Memory`, and its operands as [`Source`] and [`Target`]. Each kind of memory has
//! its kind of buffer:
//!
//! | memory | buffer | the data is |
//! | --- | --- | --- |
//! | [`Direct`] | a slice | in the slice, and an access costs what indexing does |
//! | [`Volatile`] | a slice | in the slice, and no access is left out or merged |
//! | a [`Watcher`], such as a [`Hierarchy`](crate::cache::Hierarchy) | a [`Placed`] slice | in the slice, and the memory is told each address |
//! | an [`Addressed`] memory, such as a laboratory [`Run`](crate::lab::Run) | a [`Span`] | in the memory |
//!
//! ```
//! use tilewright_core::memory::{Direct, Memory, Source, Target};
//!
//! fn double<M: Memory>(memory: &mut M, from: impl Source<M, i32>, mut to: impl Target<M, i32>) {
//!     for i in 0..from.cols().min(to.cols()) {
//!         let value = memory.load(&from, i);
//!         memory.store(&mut to, i, 2 * value);
//!     }
//! }
//!
//! let mut doubled = [0; 3];
//! double(&mut Direct, &[1, 2, 3][..], &mut doubled[..]);
//! assert_eq!(doubled, [2, 4, 6]);
//! ```

mod access;

use core::fmt;

pub use crate::buffer::{Placed, Span};
use crate::buffer::{Readable, Writable};

use crate::matrix::{Operand, OperandMut};
use crate::schedule::Tile;

/// What a kernel's loads and stores go through.
///
/// ```
/// use tilewright_core::memory::{Direct, Memory, Source};
///
/// fn first<M: Memory>(memory: &mut M, x: impl Source<M, i32>) -> i32 {
///     memory.load(&x, 0)
/// }
/// assert_eq!(first(&mut Direct, &[7, 8][..]), 7);
/// ```
pub trait Memory: Sized {
    /// Whether the order of the accesses can be observed. If not, a kernel may use a faster order that gives the same
    /// result.
    #[doc(hidden)]
    const OBSERVED: bool = true;

    /// Reads the entry at `(row, col)`, or at a column of the first row.
    ///
    /// # Panics
    /// If the position is outside an operand that is a slice. An [`Addressed`] memory gets a call of its `outside`
    /// instead.
    #[inline(always)]
    fn load<T>(&mut self, from: &impl Source<Self, T>, at: impl Position) -> T {
        from.view().read(self, at.row(), at.col())
    }

    /// Writes the entry at `(row, col)`, or at a column of the first row.
    ///
    /// # Panics
    /// As [`load`](Self::load) does.
    #[inline(always)]
    fn store<T>(&mut self, to: &mut impl Target<Self, T>, at: impl Position, value: T) {
        to.view_mut().write(self, at.row(), at.col(), value);
    }

    /// Marks the start of a tile's accesses, for whoever is observing.
    #[inline(always)]
    fn begin_tile(&mut self, _tile: Tile) {}

    /// Marks the end of a tile's accesses.
    #[inline(always)]
    fn end_tile(&mut self, _tile: Tile) {}
}

/// An operand from which memory `M` can load a `T`.
///
/// ```
/// use tilewright_core::memory::{Memory, Source};
///
/// fn trace<M: Memory>(memory: &mut M, a: impl Source<M, f32>) -> f32 {
///     (0..a.rows()).map(|i| memory.load(&a, (i, i))).sum()
/// }
/// ```
pub trait Source<M, T>: Operand<Buffer: Readable<M, T>> {}

impl<M, T, O: Operand<Buffer: Readable<M, T>>> Source<M, T> for O {}

/// An operand in which memory `M` can load and store a `T`.
///
/// ```
/// use tilewright_core::memory::{Memory, Target};
///
/// fn clear<M: Memory>(memory: &mut M, mut x: impl Target<M, u8>) {
///     (0..x.cols()).for_each(|i| memory.store(&mut x, i, 0));
/// }
/// ```
pub trait Target<M, T>: OperandMut<Buffer: Writable<M, T>> {}

impl<M, T, O: OperandMut<Buffer: Writable<M, T>>> Target<M, T> for O {}

/// An entry of an operand: `(row, col)`, or a column of the first row.
///
/// ```
/// use tilewright_core::matrix::MatRef;
/// use tilewright_core::memory::{Direct, Memory};
///
/// let matrix = MatRef::row_major(&[1, 2, 3, 4], 2, 2)?;
/// assert_eq!((Direct.load(&matrix, (1, 0)), Direct.load(&matrix, 1)), (3, 2));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Position: Copy {
    /// The row.
    fn row(self) -> usize;
    /// The column.
    fn col(self) -> usize;
}

impl Position for (usize, usize) {
    #[inline(always)]
    fn row(self) -> usize {
        self.0
    }

    #[inline(always)]
    fn col(self) -> usize {
        self.1
    }
}

impl Position for usize {
    #[inline(always)]
    fn row(self) -> usize {
        0
    }

    #[inline(always)]
    fn col(self) -> usize {
        self
    }
}

/// The memory for plain slices. Its loads and stores are ordinary ones, at full speed.
///
/// ```
/// use tilewright_core::memory::{Direct, Memory};
///
/// assert_eq!(Direct.load(&&[7, 8][..], 1), 8);
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Direct;

impl Memory for Direct {
    const OBSERVED: bool = false;
}

/// Plain slices, with every access volatile. This is the memory for a driver. With [`Direct`], the compiler may read a
/// word that DMA changes only once, and a loop that polls it then never ends.
///
/// ```
/// use tilewright_core::memory::{Memory, Volatile};
///
/// let mut descriptor = [0_u32; 4];
/// Volatile.store(&mut &mut descriptor[..], 3, 1 << 31);
/// assert_eq!(Volatile.load(&&descriptor[..], 3), 1 << 31);
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Volatile;

impl Memory for Volatile {}

/// A memory that is told of each access to a [`Placed`] slice.
///
/// ```
/// use tilewright_core::memory::{AccessKind, Memory, Placed, Watcher};
///
/// struct Addresses(Vec<u64>);
///
/// impl Memory for Addresses {}
///
/// impl Watcher for Addresses {
///     fn watch(&mut self, _: AccessKind, address: u64, _bytes: u32) {
///         self.0.push(address);
///     }
/// }
///
/// let mut seen = Addresses(Vec::new());
/// seen.load(&Placed::new(&[0_u32; 4][..], 100), 2);
/// assert_eq!(seen.0, [108]);
/// ```
pub trait Watcher: Memory {
    /// `bytes` bytes at `address` were loaded or stored.
    fn watch(&mut self, kind: AccessKind, address: u64, bytes: u32);
}

/// A memory that holds the data of its [`Span`]s. Addresses count elements of `T`.
///
/// ```
/// use tilewright_core::lab::{Lab, Setup};
/// use tilewright_core::memory::Addressed;
///
/// let mut lab = Lab::<i32, 2, 8, 64>::new();
/// let mut run = lab.start(Setup::new(2, 2), ())?;
/// run.store_at(5, 7);
/// assert_eq!(run.load_at(5), 7);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Addressed<T>: Memory {
    /// Reads an element.
    fn load_at(&mut self, address: usize) -> T;

    /// Writes an element.
    fn store_at(&mut self, address: usize, value: T);

    /// Called when the kernel reaches outside an operand. It returns the value for such a load.
    fn outside(&mut self) -> T;
}

/// A load or a store.
///
/// ```
/// use tilewright_core::memory::AccessKind;
///
/// assert_eq!(AccessKind::Store.to_string(), "store");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AccessKind {
    /// A read.
    Load,
    /// A write.
    Store,
}

impl fmt::Display for AccessKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Load => "load",
            Self::Store => "store",
        })
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for AccessKind {
    fn format(&self, f: defmt::Formatter<'_>) {
        match self {
            Self::Load => defmt::write!(f, "load"),
            Self::Store => defmt::write!(f, "store"),
        }
    }
}
