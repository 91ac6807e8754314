//! The side of the model that the code under test sees.

use core::fmt;

use super::Word;
use super::bus::SharedBus;
use crate::cache::Maintenance;
use crate::kit::{CacheMaintenance, Extent, KitError};
use crate::memory::{Addressed, Memory};

/// The CPU of a [`DmaModel`](super::DmaModel). It stands in both for [`Direct`](crate::memory::Direct), as a
/// [`Memory`], and for the `SCB`, as a [`CacheMaintenance`].
///
/// ```
/// use tilewright_core::kit::{DmaRig, Locate};
/// use tilewright_core::memory::Memory;
///
/// let mut rig = DmaRig::<2>::new();
/// let model = rig.start();
/// let (mut cpu, rx) = (model.cpu(), model.buffer::<u8>("rx", 0x2400_0000, 32)?);
/// model.dma().write(rx.extent(), &[7_u8; 32])?;
/// cpu.invalidate(rx.extent());
/// assert_eq!(cpu.load(&rx, 0), 7);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy)]
pub struct Cpu<'m> {
    pub(super) bus: SharedBus<'m>,
}

impl Cpu<'_> {
    /// [`CacheMaintenance::invalidate`], which in a model is safe.
    pub fn invalidate(&mut self, extent: Extent) {
        self.maintain(Maintenance::Invalidate, Some(extent));
    }

    /// [`CacheMaintenance::invalidate_all`], which in a model is safe.
    pub fn invalidate_all(&mut self) {
        self.maintain(Maintenance::Invalidate, None);
    }

    fn maintain(&self, operation: Maintenance, extent: Option<Extent>) {
        self.bus.borrow_mut().maintain(operation, extent);
    }
}

impl Memory for Cpu<'_> {}

impl<T: Word> Addressed<T> for Cpu<'_> {
    fn load_at(&mut self, address: usize) -> T {
        T::decode(|bytes| self.bus.borrow_mut().load(address.saturating_mul(size_of::<T>()), bytes))
    }

    fn store_at(&mut self, address: usize, value: T) {
        self.bus.borrow_mut().store(address.saturating_mul(size_of::<T>()), value.encode().as_ref());
    }

    fn outside(&mut self) -> T {
        T::decode(|_| self.bus.borrow_mut().fail(KitError::IndexOutside))
    }
}

impl CacheMaintenance for Cpu<'_> {
    fn clean(&mut self, extent: Extent) {
        self.maintain(Maintenance::Clean, Some(extent));
    }

    unsafe fn invalidate(&mut self, extent: Extent) {
        Cpu::invalidate(self, extent);
    }

    fn clean_invalidate(&mut self, extent: Extent) {
        self.maintain(Maintenance::CleanInvalidate, Some(extent));
    }

    fn clean_all(&mut self) {
        self.maintain(Maintenance::Clean, None);
    }

    unsafe fn invalidate_all(&mut self) {
        Cpu::invalidate_all(self);
    }

    fn clean_invalidate_all(&mut self) {
        self.maintain(Maintenance::CleanInvalidate, None);
    }
}

impl fmt::Debug for Cpu<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cpu").finish_non_exhaustive()
    }
}
