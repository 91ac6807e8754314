//! The places in a program, and the data, that accesses are counted for. A stream refers to them by number.

use std::num::NonZeroU16;
use std::ops::Range;
use std::path::Path;

use super::structure::Structure;

/// An index into [`Catalogue::locations`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LocationId(pub u32);

/// An index into [`Catalogue::data`]. It is small, and has a niche, because a shadow of the whole heap is made of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[repr(transparent)]
pub struct DataId(NonZeroU16);

impl DataId {
    /// Every index is below this.
    pub const LIMIT: usize = u16::MAX as usize - 2;
    /// This stands for a granule of memory that several variables share.
    pub(crate) const SEVERAL: Self = Self::with_index(Self::LIMIT);
    /// No granule has this.
    pub(crate) const UNKNOWN: Self = Self::with_index(Self::LIMIT + 1);

    /// The data with this index. An index past the limit stands for the last one below it.
    pub const fn new(index: usize) -> Self {
        Self::with_index(if index < Self::LIMIT { index } else { Self::LIMIT - 1 })
    }

    const fn with_index(index: usize) -> Self {
        Self(NonZeroU16::MIN.saturating_add(index as u16))
    }

    /// Its number in the bits that a block's address leaves free.
    #[inline(always)]
    pub(crate) const fn tag(self) -> u64 {
        (self.0.get() as u64) << super::block::ADDRESS_BITS
    }

    #[inline(always)]
    pub(crate) fn from_tag(number: u16) -> Option<Self> {
        NonZeroU16::new(number).map(Self)
    }

    /// Its position in [`Catalogue::data`].
    pub fn index(self) -> usize {
        usize::from(self.0.get() - 1)
    }
}

/// A line of source.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Location {
    /// The path of the file, which is unknown where there is no debug information.
    pub file: Option<String>,
    /// The number of the line, from 1.
    pub line: Option<u32>,
    /// The function that the line is in. A source without code, such as a trace, gives its own name.
    pub function: String,
    /// The call that this function was inlined at, if it was. That location has a lower number.
    pub inlined_at: Option<LocationId>,
}

/// Where some data lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataKind {
    /// All the heap blocks that were allocated at one line.
    Heap,
    /// A static variable, a kernel's operand, or a region that the user has named.
    Static,
    /// A function of firmware with the constants that lie within it, or the code of a program or a library.
    Code,
    /// A file that is mapped into memory, or memory that a library has mapped for itself.
    Mapped,
    /// The stacks.
    Stack,
    /// Memory of unknown origin.
    Other,
}

impl DataKind {
    /// Its name in a saved result.
    pub fn name(self) -> &'static str {
        match self {
            Self::Heap => "heap",
            Self::Static => "static",
            Self::Code => "code",
            Self::Mapped => "mapped",
            Self::Stack => "stack",
            Self::Other => "other",
        }
    }
}

/// One piece of data.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Data {
    /// The name of its variable or, in brackets, a description such as `(stack)`.
    pub name: String,
    /// Where it lives.
    pub kind: DataKind,
    /// The file in which it was allocated or declared.
    pub file: Option<String>,
    /// The line at which it was allocated or declared.
    pub line: Option<u32>,
    /// The most bytes that it had at one time, or zero if that is unknown.
    pub bytes: u64,
}

/// The names behind a stream's numbers. A source hands it over at the end of the run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Catalogue {
    /// An entry for each [`LocationId`].
    pub locations: Vec<Location>,
    /// An entry for each [`DataId`].
    pub data: Vec<Data>,
}

impl Catalogue {
    /// The location with this number.
    ///
    /// # Panics
    ///
    /// If there is none. Every number in an [`Analysis`](crate::Analysis) is in its catalogue.
    pub fn location(&self, id: LocationId) -> &Location {
        &self.locations[id.0 as usize]
    }

    /// The data with this number.
    ///
    /// # Panics
    ///
    /// If there is none. Every number in an [`Analysis`](crate::Analysis) is in its catalogue.
    pub fn data(&self, id: DataId) -> &Data {
        &self.data[id.index()]
    }
}

/// A file's name and a line, such as `blur.c:14`.
pub fn place_name(file: Option<&str>, line: Option<u32>) -> String {
    let name = file.and_then(|file| Path::new(file).file_name()).map_or("-".into(), |name| name.to_string_lossy());
    line.map_or_else(|| name.to_string(), |line| format!("{name}:{line}"))
}

/// Says which data lies at an address that no [`Event::Allocate`](super::Event::Allocate) has covered.
///
/// A source is asked only about addresses that its run touches, so it can read a library's symbols when they are needed.
pub trait Symbols {
    /// The owner of `address`.
    fn owner(&mut self, address: u64) -> Owner;

    /// The type of the data's elements, if that is a structure that the source knows. It is asked at the end of the run,
    /// about the few pieces of data that miss most.
    fn structure(&mut self, _data: DataId) -> Option<Structure> {
        None
    }

    /// The one array that a line of source indexes, if that can be told. It names memory of unknown origin in a finding.
    fn array_indexed_at(&mut self, _location: &Location) -> Option<Data> {
        None
    }

    /// The catalogue's locations so far. A source must give them if its blocks say which function they are in.
    fn locations(&self) -> &[Location] {
        &[]
    }
}

/// The data at an address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    /// The data.
    pub data: DataId,
    /// The addresses around the one in question that have the same answer.
    pub addresses: Range<u64>,
    /// What those addresses hold.
    pub contents: Contents,
}

/// What a range of addresses holds, which decides the cures that can apply to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contents {
    /// One variable or array, which starts where the range does.
    Array,
    /// Many small objects, as a heap without symbols does.
    SmallObjects,
    /// Nothing that is known. Heap blocks may be allocated there.
    Unknown,
}

/// Symbols that know nothing, for a run whose accesses aren't counted by site.
impl Symbols for () {
    fn owner(&mut self, _: u64) -> Owner {
        Owner { data: DataId::new(0), addresses: 0..u64::MAX, contents: Contents::Unknown }
    }
}
