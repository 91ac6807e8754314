//! A CPU with a data cache and a DMA port that goes past it, checked for coherence.
//!
//! Each operation goes to two independent parts. The `checker` tracks what could happen under any eviction or
//! speculative fill, and never sees data. The `hardware` moves the data through one possible sequence of such events.

mod bus;
mod checker;
mod cpu;
mod hardware;
mod hazard;
mod map;
mod port;
mod report;
mod word;

use core::cell::RefCell;
use core::fmt;

pub use crate::cache::Caching;
use bus::SystemBus;
use checker::{ByteState, Checker, LineState, Role};
pub use cpu::Cpu;
use hardware::{Adversary, Hardware, Timing};
pub use hazard::{Hazard, HazardKind, Operation};
use map::{Line, Map};
pub use port::{DmaPort, DmaRead, DmaWrite};
pub use report::Report;
pub use word::Word;

use super::declared::Declared;
use super::{Extent, KitError};
use crate::cache::{Cache, CacheConfig, Slot, Ways};
use crate::memory::Span;

/// The storage for a [`DmaModel`] of up to `BUFFERS` buffers, which together touch up to `LINES` cache lines.
///
/// `LINES` is not the size of the chip's cache. That doesn't matter, since any line may be evicted at any time.
///
/// ```
/// use tilewright_core::kit::{DmaRig, HazardKind, Locate};
/// use tilewright_core::memory::Memory;
///
/// let mut rig = DmaRig::<4>::new();
/// let model = rig.start();
/// let mut tx = model.buffer::<u8>("tx", 0x2400_0000, 64)?;
///
/// let mut sent = [0_u8; 64];
/// model.cpu().store(&mut tx, 40, 0xa5);
/// model.dma().read(tx.extent(), &mut sent)?;
///
/// let hazard = model.report().hazards()[0];
/// assert_eq!((hazard.kind, hazard.buffer, hazard.offset), (HazardKind::MissingClean, "tx", 40));
/// assert_eq!(sent[40], 0);
/// # Ok::<(), tilewright_core::kit::KitError>(())
/// ```
pub struct DmaRig<const LINES: usize, const BUFFERS: usize = 16, const LINE_BYTES: usize = 32> {
    buffers: heapless::Vec<Declared<Role>, BUFFERS>,
    lines: heapless::Vec<Line, LINES>,
    line_states: [LineState; LINES],
    byte_states: [[ByteState; LINE_BYTES]; LINES],
    slots: [Slot; LINES],
    frames: [[u8; LINE_BYTES]; LINES],
    backing: [[u8; LINE_BYTES]; LINES],
    timings: [[Timing; LINE_BYTES]; LINES],
}

impl<const LINES: usize, const BUFFERS: usize, const LINE_BYTES: usize> DmaRig<LINES, BUFFERS, LINE_BYTES> {
    /// The cache has room for every line, so only the adversary ever evicts one.
    const CACHE: CacheConfig = match CacheConfig::new((LINES * LINE_BYTES) as u64, Ways::Count(1), LINE_BYTES as u64) {
        Ok(config) => config,
        Err(_) => panic!("LINES must be 1 to 2^24, and LINE_BYTES a power of two up to 65,536"),
    };

    /// An unused rig.
    pub const fn new() -> Self {
        Self {
            buffers: heapless::Vec::new(),
            lines: heapless::Vec::new(),
            line_states: [LineState::Clean; LINES],
            byte_states: [[ByteState::UNDECLARED; LINE_BYTES]; LINES],
            slots: [Slot::EMPTY; LINES],
            frames: [[0; LINE_BYTES]; LINES],
            backing: [[0; LINE_BYTES]; LINES],
            timings: [[Timing::Idle; LINE_BYTES]; LINES],
        }
    }

    /// Starts a test, with no buffers. The data goes through a cache that never evicts or speculates, but the report
    /// covers every cache that does.
    pub fn start(&mut self) -> DmaModel<'_> {
        self.start_against(None)
    }

    /// Starts a test in which the cache evicts and speculates at the worst moments, so that hazards corrupt the data.
    /// The seed decides when, in the same way on every target. The report doesn't depend on the seed.
    pub fn start_with_adversary(&mut self, seed: u64) -> DmaModel<'_> {
        self.start_against(Some(Adversary::new(seed)))
    }

    fn start_against(&mut self, adversary: Option<Adversary>) -> DmaModel<'_> {
        let (frames, backing) = (self.frames.as_flattened_mut(), self.backing.as_flattened_mut());
        let Ok(cache) = Cache::with_config(Self::CACHE, &mut self.slots, frames, backing) else {
            unreachable!("the storage is sized for the cache")
        };
        let bus = SystemBus {
            map: Map::new(&mut self.lines, LINE_BYTES),
            checker: Checker::new(&mut self.buffers, &mut self.line_states, self.byte_states.as_flattened_mut()),
            hardware: Hardware::new(cache, self.timings.as_flattened_mut(), adversary),
        };
        DmaModel { bus: RefCell::new(bus) }
    }
}

impl<const LINES: usize, const BUFFERS: usize, const LINE_BYTES: usize> Default for DmaRig<LINES, BUFFERS, LINE_BYTES> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const LINES: usize, const BUFFERS: usize, const LINE_BYTES: usize> fmt::Debug
    for DmaRig<LINES, BUFFERS, LINE_BYTES>
{
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DmaRig<{LINES}, {BUFFERS}, {LINE_BYTES}>")
    }
}

/// A running test: memory, a cache, and the two sides that reach them. [`DmaRig`] has an example.
///
/// Its [`Cpu`] and [`DmaPort`] are handles that can be copied, so that a driver and a mock peripheral each keep
/// their own.
///
/// ```
/// use tilewright_core::kit::{DmaRig, Extent, Locate};
///
/// let mut rig = DmaRig::<2>::new();
/// let model = rig.start();
/// let samples = model.buffer::<i16>("samples", 0x2400_0000, 16)?;
/// assert_eq!(samples.extent(), Extent::new(0x2400_0000, 32));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct DmaModel<'r> {
    bus: RefCell<SystemBus<'r>>,
}

impl DmaModel<'_> {
    /// Declares a buffer of `len` zeros at the byte `address`, in write-back memory.
    pub fn buffer<T: Word>(&self, name: &'static str, address: usize, len: usize) -> Result<Span<T>, KitError> {
        self.buffer_in(Caching::WriteBack, name, address, len)
    }

    /// Declares a buffer in a region that is cached in some other way.
    pub fn buffer_in<T: Word>(
        &self,
        caching: Caching,
        name: &'static str,
        address: usize,
        len: usize,
    ) -> Result<Span<T>, KitError> {
        let element_bytes = size_of::<T>();
        if !address.is_multiple_of(element_bytes) {
            return Err(KitError::Misaligned { buffer: name, element_bytes });
        }
        let bytes = len.checked_mul(element_bytes).ok_or(KitError::AddressOverflow(name))?;
        // For coherence, all memory that isn't cached is alike.
        let caching = if caching.is_cached() { caching } else { Caching::Uncached };
        self.bus.borrow_mut().declare(name, Extent::new(address, bytes), caching)?;
        Ok(Span::new(address / element_bytes, len))
    }

    /// The side of the code under test: loads, stores and cache maintenance.
    pub fn cpu(&self) -> Cpu<'_> {
        Cpu { bus: &self.bus }
    }

    /// The side of the peripherals.
    pub fn dma(&self) -> DmaPort<'_> {
        DmaPort { bus: &self.bus }
    }

    /// The hazards so far. Data that may have been lost counts even if nothing has read it yet.
    pub fn report(&self) -> Report {
        self.bus.borrow().report()
    }
}

impl fmt::Debug for DmaModel<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DmaModel").field("report", &self.report()).finish_non_exhaustive()
    }
}
