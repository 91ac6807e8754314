//! The hazards that the checker reports, with their causes and remedies.

use core::fmt;
use core::panic::Location;

/// A way in which the CPU or DMA could get the wrong data.
///
/// ```
/// use tilewright_core::kit::{DmaRig, HazardKind, Locate};
/// use tilewright_core::memory::Memory;
///
/// let mut rig = DmaRig::<2>::new();
/// let model = rig.start();
/// let mut tx = model.buffer::<u8>("tx", 0x2400_0000, 32)?;
/// model.cpu().store(&mut tx, 0, 7);
/// model.dma().read(tx.extent(), &mut [0_u8; 32])?; // The driver forgot to clean.
/// assert_eq!(model.report().hazards()[0].kind, HazardKind::MissingClean);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum HazardKind {
    /// DMA reads memory while the newest data is dirty in the cache.
    MissingClean,
    /// The CPU reads a stale line after DMA has written.
    StaleRead,
    /// An invalidate drops dirty bytes that are still wanted.
    DirtyDiscarded,
    /// The write-back of a dirty line overwrites what DMA wrote.
    EvictionOverwrite,
    /// The line was invalidated only before DMA had written it, and a speculative fill brings it back too early.
    SpeculativeFill,
    /// The CPU or a transfer uses bytes that another transfer is moving, and one of the two writes. This is wrong even
    /// without a cache.
    Race,
    /// An invalidate covers bytes that no buffer holds. Whatever the linker puts there may lose what was stored to it.
    UndeclaredNeighbour,
    /// Two accesses may take effect in the wrong order, because no fence or cache maintenance lies between them.
    MissingBarrier,
    /// DMA is given memory that it can't reach.
    Unreachable,
}

/// The step of a test at which a hazard arises.
///
/// ```
/// use tilewright_core::kit::Operation;
///
/// assert_eq!(Operation::DmaRead.to_string(), "a DMA read");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Operation {
    /// The CPU reads.
    Load,
    /// The CPU writes.
    Store,
    /// DMA begins to read memory.
    DmaRead,
    /// DMA begins to write memory.
    DmaWrite,
    /// An extent is invalidated.
    Invalidate,
    /// The whole cache is invalidated.
    InvalidateAll,
    /// The CPU tells a device to look at its descriptors.
    Doorbell,
    /// The caching of some memory changes.
    SetCaching,
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Load => "a CPU load",
            Self::Store => "a CPU store",
            Self::DmaRead => "a DMA read",
            Self::DmaWrite => "a DMA write",
            Self::Invalidate => "an invalidate",
            Self::InvalidateAll => "a whole-cache invalidate",
            Self::Doorbell => "a doorbell",
            Self::SetCaching => "a change of caching",
        })
    }
}

/// Every occurrence of one kind of hazard, in one buffer, at one kind of operation. It prints with its remedy.
///
/// ```
/// use tilewright_core::kit::{DmaRig, Locate};
/// use tilewright_core::memory::Memory;
///
/// let mut rig = DmaRig::<2>::new();
/// let model = rig.start();
/// let mut tx = model.buffer::<u8>("tx", 0x2400_0000, 32)?;
/// model.cpu().store(&mut tx, 0, 7);
/// model.dma().read(tx.extent(), &mut [0_u8; 32])?; // The driver forgot to clean.
/// assert!(model.report().hazards()[0].remedy().starts_with("clean the buffer"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hazard {
    /// What could go wrong.
    pub kind: HazardKind,
    /// The buffer whose data is at risk.
    pub buffer: &'static str,
    /// The first byte at risk, counted from the start of the buffer.
    pub offset: usize,
    /// The offset just past the last byte at risk.
    pub end: usize,
    /// The operation that puts those bytes at risk.
    pub operation: Operation,
    /// Where in the source that operation first is.
    pub at: Option<&'static Location<'static>>,
    /// Where the earlier operation is that set the hazard up: a store, the start of a transfer, or the load of a status.
    pub after: Option<&'static Location<'static>>,
}

impl Hazard {
    fn cause(&self) -> &'static str {
        match self.kind {
            HazardKind::MissingClean => "the newest data may still be dirty in the cache",
            HazardKind::StaleRead => "the cache may still hold what was there before DMA wrote",
            HazardKind::DirtyDiscarded => "what the CPU stored may be dropped before it reaches memory",
            HazardKind::EvictionOverwrite => "their line is dirty, and its eviction may overwrite what DMA wrote",
            HazardKind::SpeculativeFill => "a speculative fill may have brought the line back before DMA wrote",
            HazardKind::Race => "a transfer that is still in flight has these bytes",
            HazardKind::UndeclaredNeighbour => {
                "it also drops what the CPU has stored beside the buffer, in the same lines"
            }
            HazardKind::MissingBarrier => "nothing keeps it from overtaking the earlier access",
            HazardKind::Unreachable => "DMA can't reach this memory",
        }
    }

    /// The usual cure.
    pub fn remedy(&self) -> &'static str {
        match (self.kind, self.operation) {
            (HazardKind::MissingClean, Operation::SetCaching) => "clean the memory before its caching changes",
            (HazardKind::MissingClean, Operation::Doorbell) => "clean the descriptor before ringing the doorbell",
            (HazardKind::MissingClean, _) => "clean the buffer after the last store and before the transfer begins",
            (HazardKind::StaleRead, _) => "invalidate the buffer after the transfer ends and before reading it",
            (HazardKind::DirtyDiscarded, Operation::InvalidateAll) => {
                "invalidate the DMA buffer alone, or clean and invalidate the whole cache"
            }
            (HazardKind::DirtyDiscarded, _) => {
                "align and pad DMA buffers to whole lines, and clean what must survive before invalidating"
            }
            (HazardKind::EvictionOverwrite, Operation::Store) => {
                "give the buffer whole lines, and store to them only after the transfer and an invalidate"
            }
            (HazardKind::EvictionOverwrite, _) => "clean or invalidate the buffer before the transfer begins",
            (HazardKind::SpeculativeFill, _) => "invalidate the buffer again after the transfer ends",
            (HazardKind::Race, _) => "wait until the transfer has ended, or has moved past these bytes",
            (HazardKind::UndeclaredNeighbour, _) => {
                "align and pad the buffer to whole lines, and invalidate no more than those"
            }
            (HazardKind::MissingBarrier, Operation::Load) => "put `fence(Acquire)` after the load of the status",
            (HazardKind::MissingBarrier, _) => "put `fence(Release)` between the two",
            (HazardKind::Unreachable, _) => "link it into a region that the DMA controller can reach",
        }
    }
}

impl fmt::Display for Hazard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, buffer, offset, end, operation, at, after } = self;
        write!(f, "{kind:?} in `{buffer}`, bytes {offset}..{end}, at {operation}: {}", self.cause())?;
        write!(f, "\n  remedy: {}", self.remedy())?;
        at.iter().try_for_each(|place| write!(f, "\n  at {place}"))?;
        after.iter().try_for_each(|place| write!(f, "\n  after {place}"))
    }
}

prints_as_display!(Hazard);
