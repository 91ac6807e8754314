//! The side of the model that the code under test sees.

use core::fmt;
use core::panic::Location;
use core::sync::atomic::Ordering;

use super::Word;
use super::bus::SharedBus;
use super::checker::Barrier;
use crate::cache::{Caching, Maintenance};
use crate::kit::{CacheMaintenance, Extent, KitError};
use crate::memory::{Addressed, Memory, Position, Source, Target};

/// The CPU of a [`DmaModel`](super::DmaModel). It stands in both for [`Volatile`](crate::memory::Volatile), as a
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
    #[track_caller]
    pub fn invalidate(&mut self, extent: Extent) {
        self.maintain(Maintenance::Invalidate, Some(extent));
    }

    /// [`CacheMaintenance::invalidate_all`], which in a model is safe.
    #[track_caller]
    pub fn invalidate_all(&mut self) {
        self.maintain(Maintenance::Invalidate, None);
    }

    /// Changes how the lines that hold `extent` are cached, as setting up an MPU region does. Whatever the cache holds of
    /// them stays there.
    #[track_caller]
    pub fn set_caching(&mut self, extent: Extent, caching: Caching) {
        self.enter();
        self.bus.borrow_mut().set_caching(extent, caching);
    }

    /// Does as [`core::sync::atomic::fence`]. Order matters to the model only where a descriptor changes hands.
    pub fn fence(&mut self, order: Ordering) {
        let barrier = Barrier {
            after_stores: !matches!(order, Ordering::Acquire | Ordering::Relaxed),
            after_loads: !matches!(order, Ordering::Release | Ordering::Relaxed),
        };
        self.bus.borrow_mut().barrier(barrier);
    }

    #[track_caller]
    fn enter(&self) {
        self.bus.borrow_mut().enter(Some(Location::caller()));
    }

    #[track_caller]
    fn maintain(&self, operation: Maintenance, extent: Option<Extent>) {
        self.enter();
        self.bus.borrow_mut().maintain(operation, extent);
    }
}

impl Memory for Cpu<'_> {
    #[track_caller]
    fn load<T>(&mut self, from: &impl Source<Self, T>, at: impl Position) -> T {
        self.enter();
        from.view().read(self, at.row(), at.col())
    }

    #[track_caller]
    fn store<T>(&mut self, to: &mut impl Target<Self, T>, at: impl Position, value: T) {
        self.enter();
        to.view_mut().write(self, at.row(), at.col(), value);
    }
}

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
    #[track_caller]
    fn clean(&mut self, extent: Extent) {
        self.maintain(Maintenance::Clean, Some(extent));
    }

    #[track_caller]
    unsafe fn invalidate(&mut self, extent: Extent) {
        Cpu::invalidate(self, extent);
    }

    #[track_caller]
    fn clean_invalidate(&mut self, extent: Extent) {
        self.maintain(Maintenance::CleanInvalidate, Some(extent));
    }

    #[track_caller]
    fn clean_all(&mut self) {
        self.maintain(Maintenance::Clean, None);
    }

    #[track_caller]
    unsafe fn invalidate_all(&mut self) {
        Cpu::invalidate_all(self);
    }

    #[track_caller]
    fn clean_invalidate_all(&mut self) {
        self.maintain(Maintenance::CleanInvalidate, None);
    }
}

impl fmt::Debug for Cpu<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cpu").finish_non_exhaustive()
    }
}
