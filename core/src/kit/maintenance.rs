//! What a driver asks of a data cache.

use super::Extent;

/// The maintenance of a data cache, as CMSIS defines it: an operation on an extent acts on every line that holds any
/// of its bytes, and on none if it is empty. Each has finished when it returns.
///
/// The model's [`Cpu`](super::Cpu) implements it and so, with the `cortex-m` feature, does
/// `cortex_m::peripheral::SCB`.
///
/// ```
/// use tilewright_core::kit::{CacheMaintenance, DmaRig, Locate};
/// use tilewright_core::memory::{Memory, Target};
///
/// fn publish<M: Memory>(memory: &mut M, cache: &mut impl CacheMaintenance, mut to: impl Target<M, u8> + Locate) {
///     memory.store(&mut to, 0, 42);
///     cache.clean(to.extent());
/// }
///
/// let mut rig = DmaRig::<1>::new();
/// let model = rig.start();
/// let tx = model.buffer::<u8>("tx", 0x2400_0000, 32)?;
/// publish(&mut model.cpu(), &mut model.cpu(), tx);
/// model.dma().read(tx.extent(), &mut [0_u8; 32])?;
/// model.report().assert_no_hazards();
/// # Ok::<(), tilewright_core::kit::KitError>(())
/// ```
pub trait CacheMaintenance {
    /// Writes dirty lines back, and keeps them.
    fn clean(&mut self, extent: Extent);

    /// Drops lines, and any dirty data in them.
    ///
    /// # Safety
    /// Every byte of those lines, inside the extent or not, may go back to an earlier value. The caller must own them
    /// all, and any such value must be valid for their type.
    unsafe fn invalidate(&mut self, extent: Extent);

    /// Writes dirty lines back, and then drops the lines.
    fn clean_invalidate(&mut self, extent: Extent);

    /// Cleans the whole cache.
    fn clean_all(&mut self);

    /// Invalidates the whole cache.
    ///
    /// # Safety
    /// No line may be dirty with data that is still needed, and that includes the stack. In practice the cache must be
    /// off, or all memory write-through.
    unsafe fn invalidate_all(&mut self);

    /// Cleans and invalidates the whole cache.
    fn clean_invalidate_all(&mut self);
}

impl<C: CacheMaintenance + ?Sized> CacheMaintenance for &mut C {
    fn clean(&mut self, extent: Extent) {
        C::clean(self, extent);
    }

    unsafe fn invalidate(&mut self, extent: Extent) {
        // SAFETY: this method has the same contract, for the same cache.
        unsafe { C::invalidate(self, extent) }
    }

    fn clean_invalidate(&mut self, extent: Extent) {
        C::clean_invalidate(self, extent);
    }

    fn clean_all(&mut self) {
        C::clean_all(self);
    }

    unsafe fn invalidate_all(&mut self) {
        // SAFETY: this method has the same contract, for the same cache.
        unsafe { C::invalidate_all(self) }
    }

    fn clean_invalidate_all(&mut self) {
        C::clean_invalidate_all(self);
    }
}
