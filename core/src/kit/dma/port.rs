//! The side of the model that a mock peripheral sees.

use core::fmt;
use core::panic::Location;

use super::Word;
use super::bus::SharedBus;
use super::checker::{Flow, Start};
use crate::kit::{Extent, KitError};

/// Reads and writes the memory of a [`DmaModel`](super::DmaModel) past its cache.
///
/// A transfer owns each of its bytes from when it begins until it has moved that byte or ends. It is checked as if it
/// could move the byte at any moment in between. Several transfers may be in flight.
///
/// ```
/// use tilewright_core::kit::{DmaRig, Locate};
/// use tilewright_core::memory::Memory;
///
/// let mut rig = DmaRig::<2>::new();
/// let model = rig.start();
/// let (mut cpu, ring) = (model.cpu(), model.buffer::<i16>("ring", 0x2400_0000, 32)?);
///
/// let mut transfer = model.dma().begin_write(ring.extent())?;
/// transfer.write(&[-7_i16; 16])?; // The half-transfer interrupt.
/// cpu.invalidate(ring.extent().take(32));
/// assert_eq!(cpu.load(&ring, 15), -7);
/// transfer.end();
/// model.report().assert_no_hazards();
/// # Ok::<(), tilewright_core::kit::KitError>(())
/// ```
#[derive(Clone, Copy)]
pub struct DmaPort<'m> {
    pub(super) bus: SharedBus<'m>,
}

impl<'m> DmaPort<'m> {
    /// Begins a transfer out of memory, as in transmitting.
    #[track_caller]
    pub fn begin_read(&self, from: Extent) -> Result<DmaRead<'m>, KitError> {
        self.begin(from, Flow::FromMemory).map(DmaRead)
    }

    /// Begins a transfer into memory, as in receiving.
    #[track_caller]
    pub fn begin_write(&self, to: Extent) -> Result<DmaWrite<'m>, KitError> {
        self.begin(to, Flow::ToMemory).map(DmaWrite)
    }

    /// Takes a word that the device may write at any time from now on, and that the CPU may poll meanwhile.
    #[track_caller]
    pub fn begin_polled(&self, word: Extent) -> Result<PolledWord<'m>, KitError> {
        let transfer = self.begin_write(word)?;
        self.bus.borrow_mut().allow_polling(word);
        Ok(PolledWord(transfer))
    }

    /// A whole transfer out of memory, during which the CPU does nothing.
    #[track_caller]
    pub fn read<T: Word>(&self, from: Extent, into: &mut [T]) -> Result<(), KitError> {
        let mut transfer = self.begin_read(from)?;
        let outcome = transfer.read(into);
        transfer.end();
        outcome
    }

    /// A whole transfer into memory, during which the CPU does nothing.
    #[track_caller]
    pub fn write<T: Word>(&self, to: Extent, data: &[T]) -> Result<(), KitError> {
        let mut transfer = self.begin_write(to)?;
        let outcome = transfer.write(data);
        transfer.end();
        outcome
    }

    #[track_caller]
    fn begin(&self, extent: Extent, flow: Flow) -> Result<Transfer<'m>, KitError> {
        self.bus.borrow_mut().enter(Some(Location::caller()));
        self.bus.borrow_mut().begin(extent, flow, Start::Register)?;
        Ok(Transfer { port: *self, flow, remaining: extent })
    }
}

impl fmt::Debug for DmaPort<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DmaPort").finish_non_exhaustive()
    }
}

#[derive(Debug)]
struct Transfer<'m> {
    port: DmaPort<'m>,
    flow: Flow,
    remaining: Extent,
}

impl Transfer<'_> {
    /// Releases as many of the next bytes as `words` has, and yields the address of each word.
    fn advance<T>(&mut self, words: &[T]) -> Result<impl Iterator<Item = usize> + use<T>, KitError> {
        let (bytes, remaining) = (size_of_val(words), self.remaining.bytes);
        if bytes > remaining {
            return Err(KitError::Overrun { bytes, remaining });
        }
        Ok(self.release(bytes).addresses().step_by(size_of::<T>()))
    }

    fn release(&mut self, bytes: usize) -> Extent {
        let released = self.remaining.take(bytes);
        self.remaining = self.remaining.skip(bytes);
        self.port.bus.borrow_mut().release(released, self.flow);
        released
    }
}

/// A transfer out of memory. Dropping it doesn't end it, just as it wouldn't stop the hardware.
///
/// ```
/// use tilewright_core::kit::{DmaRig, Locate};
///
/// let mut rig = DmaRig::<2>::new();
/// let model = rig.start();
/// let mut transfer = model.dma().begin_read(model.buffer::<u8>("tx", 0x2400_0000, 32)?.extent())?;
/// transfer.read(&mut [0_u8; 8])?;
/// assert_eq!(transfer.remaining().bytes, 24);
/// transfer.end();
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[must_use = "a transfer is in flight until it has moved everything or is ended"]
pub struct DmaRead<'m>(Transfer<'m>);

impl DmaRead<'_> {
    /// Yields the next words. The CPU may then reuse their place.
    pub fn read<T: Word>(&mut self, into: &mut [T]) -> Result<(), KitError> {
        for (address, word) in self.0.advance(into)?.zip(into) {
            *word = T::decode(|bytes| self.0.port.bus.borrow_mut().dma_read(address, bytes));
        }
        Ok(())
    }

    /// What it has yet to read.
    pub fn remaining(&self) -> Extent {
        self.0.remaining
    }

    /// Ends it, whether or not it has read everything.
    pub fn end(mut self) {
        self.0.release(usize::MAX);
    }
}

/// A transfer into memory. Dropping it doesn't end it, just as it wouldn't stop the hardware.
///
/// ```
/// use tilewright_core::kit::{DmaRig, Locate};
///
/// let mut rig = DmaRig::<2>::new();
/// let model = rig.start();
/// let mut transfer = model.dma().begin_write(model.buffer::<u8>("rx", 0x2400_0000, 32)?.extent())?;
/// transfer.write(b"short packet")?;
/// transfer.end();
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[must_use = "a transfer is in flight until it has moved everything or is ended"]
pub struct DmaWrite<'m>(Transfer<'m>);

impl DmaWrite<'_> {
    /// Delivers the next words. The CPU may then use them.
    pub fn write<T: Word>(&mut self, data: &[T]) -> Result<(), KitError> {
        for (address, word) in self.0.advance(data)?.zip(data) {
            self.0.port.bus.borrow_mut().dma_write(address, word.encode().as_ref());
        }
        Ok(())
    }

    /// What it has yet to write.
    pub fn remaining(&self) -> Extent {
        self.0.remaining
    }

    /// Ends it. What it hasn't written stays as it was, as after a short packet.
    pub fn end(mut self) {
        self.0.release(usize::MAX);
    }
}

/// A status word that a device has yet to write. The CPU may load it, but must not store to it or dirty its line.
///
/// ```
/// use tilewright_core::kit::{DmaRig, HazardKind, Locate};
/// use tilewright_core::memory::Memory;
///
/// // Two descriptors of 16 bytes share a line.
/// let mut rig = DmaRig::<1>::new();
/// let model = rig.start();
/// let (mut cpu, mut ring) = (model.cpu(), model.buffer::<u32>("ring", 0x2400_0000, 8)?);
/// let status = model.dma().begin_polled(ring.extent().skip(12).take(4))?;
/// cpu.load(&ring, 3); // Polling the first is fine,
/// model.report().assert_no_hazards();
/// cpu.store(&mut ring, 4, 1); // but filling in the second is not.
/// assert_eq!(model.report().hazards()[0].kind, HazardKind::EvictionOverwrite);
/// status.finish(0_u32)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[must_use = "the device has the word until it has written it"]
pub struct PolledWord<'m>(DmaWrite<'m>);

impl PolledWord<'_> {
    /// Writes the word, which gives it back to the CPU.
    pub fn finish<T: Word>(mut self, value: T) -> Result<(), KitError> {
        let outcome = self.0.write(&[value]);
        self.end();
        outcome
    }

    /// Gives the word back unwritten, as when the device is stopped.
    pub fn end(self) {
        self.0.end();
    }
}
