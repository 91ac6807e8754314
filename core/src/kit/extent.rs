//! Where a buffer lies, which is all that cache maintenance and DMA know of it.

use core::ops::Range;

use crate::memory::Span;

/// A range of bytes in the address space.
///
/// ```
/// use tilewright_core::kit::Extent;
///
/// let ring = Extent::new(0x2400_0010, 64);
/// assert_eq!(ring.skip(32).take(8), Extent::new(0x2400_0030, 8));
/// assert_eq!(ring.whole_lines(32), Extent::new(0x2400_0000, 96));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Extent {
    /// The first byte.
    pub address: usize,
    /// The number of bytes.
    pub bytes: usize,
}

impl Extent {
    /// `bytes` bytes from `address`.
    pub const fn new(address: usize, bytes: usize) -> Self {
        Self { address, bytes }
    }

    /// Its first `bytes` bytes, or all of it if it is shorter.
    #[must_use]
    pub fn take(self, bytes: usize) -> Self {
        Self::new(self.address, bytes.min(self.bytes))
    }

    /// What follows its first `bytes` bytes.
    #[must_use]
    pub fn skip(self, bytes: usize) -> Self {
        let skipped = bytes.min(self.bytes);
        Self::new(self.address.saturating_add(skipped), self.bytes - skipped)
    }

    /// Widens the extent to whole cache lines, which is what cache maintenance acts on.
    #[must_use]
    pub fn whole_lines(self, line_bytes: usize) -> Self {
        if self.bytes == 0 || line_bytes == 0 {
            return self;
        }
        let lead = self.address % line_bytes;
        let bytes = lead.saturating_add(self.bytes).div_ceil(line_bytes).saturating_mul(line_bytes);
        Self::new(self.address - lead, bytes)
    }

    pub(super) fn addresses(self) -> Range<usize> {
        self.address..self.address.saturating_add(self.bytes)
    }

    pub(super) fn overlaps(self, other: Self) -> bool {
        self.address.max(other.address) < self.addresses().end.min(other.addresses().end)
    }
}

/// A buffer that knows its address. A slice gives its real address, and a buffer of a [`DmaModel`](super::DmaModel)
/// gives the address at which it was declared.
///
/// ```
/// use tilewright_core::kit::Locate;
///
/// assert_eq!([0_u32; 8][..].extent().bytes, 32);
/// ```
pub trait Locate {
    /// Its bytes, for maintenance or for DMA to read.
    fn extent(&self) -> Extent;

    /// Its bytes, for DMA to write. The compiler may assume that nothing is written through an address that came from
    /// a shared borrow, so take this one just before the transfer begins.
    fn extent_mut(&mut self) -> Extent {
        self.extent()
    }
}

impl<T> Locate for [T] {
    #[inline]
    fn extent(&self) -> Extent {
        Extent::new(self.as_ptr().expose_provenance(), size_of_val(self))
    }

    #[inline]
    fn extent_mut(&mut self) -> Extent {
        Extent::new(self.as_mut_ptr().expose_provenance(), size_of_val(self))
    }
}

impl<T> Locate for Span<T> {
    fn extent(&self) -> Extent {
        let elements = self.addresses();
        Extent::new(elements.start.saturating_mul(size_of::<T>()), elements.len().saturating_mul(size_of::<T>()))
    }
}

impl<B: Locate + ?Sized> Locate for &B {
    #[inline]
    fn extent(&self) -> Extent {
        B::extent(self)
    }
}

impl<B: Locate + ?Sized> Locate for &mut B {
    #[inline]
    fn extent(&self) -> Extent {
        B::extent(self)
    }

    #[inline]
    fn extent_mut(&mut self) -> Extent {
        B::extent_mut(self)
    }
}
