//! The places in a program, and the data, that accesses are counted for.

use std::num::NonZeroU16;

use tilewright_core::memory::AccessKind;

use crate::machine::simulator::Operation;

/// An index into [`Catalogue::locations`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LocationId(pub u32);

/// An index into [`Catalogue::data`]. It is small, and has a niche, because a shadow of the whole heap is made of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct DataId(NonZeroU16);

impl DataId {
    /// Every index is below this.
    pub const LIMIT: usize = u16::MAX as usize;

    pub fn new(index: usize) -> Self {
        Self(NonZeroU16::MIN.saturating_add(index as u16))
    }

    pub fn index(self) -> usize {
        usize::from(self.0.get() - 1)
    }
}

/// One location together with one piece of data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct SiteId(pub(super) u32);

impl SiteId {
    #[inline(always)]
    pub(super) fn index(self) -> usize {
        self.0 as usize
    }
}

/// One array of a piece of data, which may have many. All small heap blocks count as the one that starts at 0.
#[derive(Clone, Copy, Debug, Default)]
pub struct Block {
    pub(super) start: u64,
}

impl Block {
    pub fn starting_at(start: u64) -> Self {
        Self { start }
    }
}

/// All that there is to an access but its address. An instruction usually makes many accesses with the same.
#[derive(Clone, Copy, Debug)]
pub struct Accessor {
    pub(super) site: SiteId,
    pub(super) block: Block,
    pub(super) operation: Operation,
    pub(super) bytes: u32,
}

impl Accessor {
    pub fn new(site: SiteId, block: Block, kind: AccessKind, bytes: u32) -> Self {
        Self { site, block, operation: kind.into(), bytes }
    }

    /// Fetches `bytes` bytes of instructions.
    pub fn fetching(site: SiteId, bytes: u32) -> Self {
        Self { site, block: Block::default(), operation: Operation::Fetch, bytes }
    }
}

impl Default for Accessor {
    fn default() -> Self {
        Self::new(SiteId::default(), Block::default(), AccessKind::Load, 0)
    }
}

/// A line of source. The file and the line are unknown where there is no debug information.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Location {
    pub file: Option<String>,
    pub line: Option<u32>,
    pub function: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DataKind {
    Heap,
    Static,
    /// A function of firmware, with the constants that lie within it.
    Code,
    Stack,
    Other,
}

/// A static variable, the stacks, or all the heap blocks that were allocated at one line.
#[derive(Clone, Debug)]
pub struct Data {
    pub name: String,
    pub kind: DataKind,
    /// Where it was allocated or declared.
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The most bytes that it had at one time, or zero if that is unknown.
    pub bytes: u64,
}

#[derive(Debug, Default)]
pub struct Catalogue {
    pub locations: Vec<Location>,
    pub data: Vec<Data>,
}

impl Catalogue {
    pub fn location(&self, id: LocationId) -> &Location {
        &self.locations[id.0 as usize]
    }

    pub fn data(&self, id: DataId) -> &Data {
        &self.data[id.index()]
    }
}
