//! Numbers the source locations and the data that a run meets, and names them at its end.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::SystemTime;

use rustc_hash::FxHashMap;

use super::heap_names::{HeapCall, call_text};
use super::module::{Code, Module};
use super::variables::{self, Found, Wanted};
use super::{allocation, names, rebuilt};
use crate::files::source::Sources;
use tilewright_model::Callers;
use tilewright_model::stream::{Catalogue, Data, DataId, DataKind, Location, LocationId, Structure};

/// A block is followed through this many calls that pass it on.
const MOST_WRAPPERS: usize = 8;
/// A smaller block beside an array is taken for its header, and doesn't make their owner's name ambiguous.
const LEAST_ARRAY: u64 = 256;

/// A call in the user's code. The column tells the allocations of one line apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Call {
    pub location: LocationId,
    pub column: u32,
}

/// What makes two accesses count for the same data.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Origin {
    /// The blocks that were allocated at one place in the user's code, or at an unknown one.
    Heap(Option<Call>),
    /// The blocks that a wrapper, a constructor or a container has allocated at `inner`, for the call at `outer`.
    Wrapped {
        inner: Call,
        outer: Call,
    },
    /// The blocks that a line of a library has allocated, where no call of the user's has led there.
    LibraryHeap(LocationId),
    /// The memory that a library's function has mapped for itself.
    Mapped(String),
    /// A file that is mapped into memory.
    File(PathBuf),
    /// The code of a program or a library.
    ModuleCode(PathBuf),
    /// `address` is the variable's address in its file.
    Static {
        module: PathBuf,
        address: u64,
    },
    /// A function of firmware, with where it starts in memory and in the source.
    Code {
        address: u64,
        location: LocationId,
    },
    /// Firmware's memory that no symbol covers, by the name of its section or region.
    Area(String),
    /// A module's constants, and other data without a symbol.
    Unnamed(PathBuf),
    Stack,
    Other,
}

struct Entry {
    origin: Origin,
    name: String,
    live_bytes: u64,
    peak_bytes: u64,
}

/// Who owns the blocks that a call allocates, among the functions that were inlined on the way to it.
#[derive(Clone, Copy)]
struct Ownership {
    own: Call,
    /// The first call that keeps the block or, if all pass it on, the outermost.
    outer: Call,
    is_passed_on: bool,
}

#[derive(Default)]
pub struct CatalogueBuilder {
    locations: Vec<Location>,
    /// The column of each location, or 0 if it stands for its whole line.
    columns: Vec<u32>,
    location_ids: FxHashMap<(Location, u32), LocationId>,
    data: Vec<Entry>,
    data_ids: FxHashMap<Origin, DataId>,
    /// This is `None` where the data depends on calls that are further out.
    by_callers: FxHashMap<Callers, Option<DataId>>,
    ownership: FxHashMap<LocationId, Ownership>,
    sources: Sources,
    /// The types of the data, which [`finish`](Self::finish) finds.
    structures: OnceCell<FxHashMap<DataId, Structure>>,
    /// By the file's path and the time of its last change, since a script may build a program anew and run it again.
    modules: FxHashMap<(PathBuf, Option<SystemTime>), Rc<Module>>,
}

impl CatalogueBuilder {
    pub fn location(&mut self, location: Location) -> LocationId {
        self.location_at_column(location, 0)
    }

    pub fn locations(&self) -> &[Location] {
        &self.locations
    }

    /// The location of some code, with the calls that were inlined on the way to it.
    pub fn inlined_location(&mut self, code: Code, column: u32) -> LocationId {
        let inlined_at = code.inlined_calls.into_iter().fold(None, |inlined_at, (call, own_column)| {
            Some(self.location_at_column(Location { inlined_at, ..call }, if column > 0 { own_column } else { 0 }))
        });
        self.location_at_column(Location { inlined_at, ..code.location }, column)
    }

    fn location_at_column(&mut self, location: Location, column: u32) -> LocationId {
        *self.location_ids.entry((location, column)).or_insert_with_key(|(location, _)| {
            self.locations.push(location.clone());
            self.columns.push(column);
            LocationId(self.locations.len() as u32 - 1)
        })
    }

    pub fn module(&mut self, path: PathBuf) -> Rc<Module> {
        let changed = path.metadata().and_then(|file| file.modified()).ok();
        self.modules.entry((path, changed)).or_insert_with_key(|(path, _)| Rc::new(Module::new(path.clone()))).clone()
    }

    /// The data of the heap blocks that these calls allocate. `users_calls` has all the user's calls, innermost first.
    pub fn allocated_by(&mut self, callers: Callers, users_calls: impl Iterator<Item = LocationId>) -> DataId {
        if let Some(&Some(known)) = self.by_callers.get(&callers) {
            return known;
        }
        let mut depends_on_others = false;
        let origin = match (callers.users, callers.last) {
            (Some(users), _) => {
                let mut ownership @ Ownership { own: inner, .. } = self.ownership(users);
                depends_on_others = ownership.is_passed_on;
                let mut further = users_calls.skip_while(|&call| call != users).skip(1).take(MOST_WRAPPERS);
                while let Some(call) = ownership.is_passed_on.then(|| further.next()).flatten() {
                    ownership = self.ownership(call);
                }
                if ownership.outer == inner {
                    Origin::Heap(Some(inner))
                } else {
                    Origin::Wrapped { inner, outer: ownership.outer }
                }
            }
            (None, Some(last)) => {
                let line = Location { inlined_at: None, ..self.locations[last.0 as usize].clone() };
                Origin::LibraryHeap(self.location(line))
            }
            (None, None) => Origin::Heap(None),
        };
        let data = self.data(origin, || ("(heap)".into(), 0));
        self.by_callers.insert(callers, (!depends_on_others).then_some(data));
        data
    }

    fn ownership(&mut self, id: LocationId) -> Ownership {
        if let Some(&known) = self.ownership.get(&id) {
            return known;
        }
        let (location, column) = (self.locations[id.0 as usize].clone(), self.columns[id.0 as usize]);
        let is_passed_on = allocation::is_allocator(&location.function)
            || self.is_in_rusts_allocator(id)
            || call_text(&mut self.sources, &location, column).is_some_and(|text| text.passes_block_on());
        let is_users =
            |id: &LocationId| self.locations[id.0 as usize].file.as_deref().is_some_and(|it| !names::is_standard(it));
        let caller = location.inlined_at.filter(is_users).filter(|_| is_passed_on);
        // The copies of an inlined function allocate for one piece of data.
        let own = Call { location: self.location(Location { inlined_at: None, ..location }), column };
        let ownership =
            caller.map_or(Ownership { own, outer: own, is_passed_on }, |it| Ownership { own, ..self.ownership(it) });
        *self.ownership.entry(id).or_insert(ownership)
    }

    /// The data of the anonymous memory that these calls map. If the user's code has asked for it, it is like a heap block.
    pub fn mapped_by(&mut self, callers: Callers, users_calls: impl Iterator<Item = LocationId>) -> DataId {
        match callers.last {
            None => self.other(),
            Some(_) if callers.last == callers.users => self.allocated_by(callers, users_calls),
            Some(last) => {
                let function = self.locations[last.0 as usize].function.clone();
                self.data(Origin::Mapped(function.clone()), || (format!("(memory mapped by {function})"), 0))
            }
        }
    }

    /// Whether a location lies in a function through which Rust calls its global allocator, or in an inlined copy of one.
    pub fn is_in_rusts_allocator(&self, location: LocationId) -> bool {
        let location_of = |LocationId(index)| &self.locations[index as usize];
        let mut outwards = std::iter::successors(Some(location_of(location)), |it| it.inlined_at.map(location_of));
        outwards.any(|it| names::is_rusts_allocator(&it.function))
    }

    /// The functions in the user's own files that the compiled recorder can't see, in the order of their names.
    pub fn functions_not_rebuilt(&self) -> BTreeSet<String> {
        let own = self.modules.values().filter(|module| !module.is_system_library);
        own.filter_map(|module| rebuilt::functions_not_rebuilt(module.debug_file())).flatten().collect()
    }

    pub fn is_unnamed(&self, data: DataId) -> bool {
        matches!(self.data[data.index()].origin, Origin::Unnamed(_))
    }

    /// The data with this origin. `describe` gives the name and the size of new data.
    pub fn data(&mut self, origin: Origin, describe: impl FnOnce() -> (String, u64)) -> DataId {
        if let Some(&id) = self.data_ids.get(&origin) {
            return id;
        }
        // Past the limit, which no program with fewer than 65,000 variables meets, the rest count as other memory.
        if self.data.len() + 1 >= DataId::LIMIT && origin != Origin::Other {
            return self.other();
        }
        let (id, (name, peak_bytes)) = (DataId::new(self.data.len()), describe());
        self.data.push(Entry { origin: origin.clone(), name, live_bytes: 0, peak_bytes });
        self.data_ids.insert(origin, id);
        id
    }

    pub fn other(&mut self) -> DataId {
        self.data(Origin::Other, || ("(other memory)".into(), 0))
    }

    pub fn allocate(&mut self, data: DataId, bytes: u64) {
        let entry = &mut self.data[data.index()];
        entry.live_bytes = entry.live_bytes.saturating_add(bytes);
        entry.peak_bytes = entry.peak_bytes.max(entry.live_bytes);
    }

    pub fn free(&mut self, data: DataId, bytes: u64) {
        let entry = &mut self.data[data.index()];
        entry.live_bytes = entry.live_bytes.saturating_sub(bytes);
    }

    /// The type of some data's elements. It is known only after [`finish`](Self::finish).
    pub fn structure(&self, data: DataId) -> Option<Structure> {
        self.structures.get()?.get(&data).cloned()
    }

    pub fn array_indexed_at(&mut self, location: &Location) -> Option<Data> {
        let (name, index) = call_text(&mut self.sources, location, 0)?.indexed_array()?;
        Some(Data {
            name: name.into(),
            kind: DataKind::Heap,
            file: location.file.clone(),
            line: Some(index as u32 + 1),
            bytes: 0,
        })
    }

    /// Searches the debug information for the static variables, by module, and for what these calls allocate.
    fn declarations<'a>(&self, calls: impl Iterator<Item = &'a HeapCall>) -> (FxHashMap<&PathBuf, Found>, Found) {
        let (mut wanted, mut by_module, mut of_heap) = (Wanted::default(), FxHashMap::default(), Found::default());
        calls.for_each(|call| call.ask(&mut wanted));
        // Nobody can change a system library's variables, and finding them takes long.
        for module in self.modules.values().filter(|module| !module.is_system_library) {
            let address = |entry: &Entry| match &entry.origin {
                Origin::Static { module: path, address } if *path == module.path => Some(*address),
                _ => None,
            };
            wanted.addresses = self.data.iter().filter_map(address).collect();
            if !wanted.addresses.is_empty() || !wanted.files.is_empty() {
                let mut found = variables::find(module.debug_file(), &wanted);
                of_heap.others.append(&mut found.others);
                of_heap.structures.append(&mut found.structures);
                by_module.insert(&module.path, found);
            }
        }
        (by_module, of_heap)
    }

    pub fn finish(&self) -> Catalogue {
        let (mut sources, mut calls, mut fields) = (Sources::default(), FxHashMap::default(), FxHashMap::default());
        for entry in &self.data {
            let (inner, outer) = match entry.origin {
                Origin::Heap(Some(call)) => (call, call),
                Origin::Wrapped { inner, outer } => (inner, outer),
                _ => continue,
            };
            for call in [inner, outer] {
                let read = || HeapCall::new(&mut sources, &self.locations[call.location.0 as usize], call.column);
                calls.entry(call).or_insert_with(read);
            }
            if let Some(field) = calls[&inner].field().filter(|_| entry.peak_bytes >= LEAST_ARRAY) {
                fields.entry(outer).or_insert_with(BTreeSet::new).insert(field.to_owned());
            }
        }
        let (by_module, found) = self.declarations(calls.values());
        let heap = |name: Option<String>, Location { file, line, function, .. }: &Location, bytes| {
            let name = name.unwrap_or_else(|| format!("(heap from {function})"));
            Data { name, kind: DataKind::Heap, file: file.clone(), line: *line, bytes }
        };
        let describe = |&Entry { ref origin, ref name, peak_bytes: bytes, .. }: &Entry| {
            let data = |kind| Data { name: name.clone(), kind, file: None, line: None, bytes };
            match origin {
                Origin::Heap(None) => (data(DataKind::Heap), None),
                Origin::Heap(Some(call)) => {
                    let call = &calls[call];
                    (heap(call.name(&found).map(String::from), &call.location, bytes), call.structure(&found, false))
                }
                Origin::Wrapped { inner, outer } => {
                    let has_several = fields.get(outer).is_some_and(|fields| fields.len() > 1);
                    let (inner, outer) = (&calls[inner], &calls[outer]);
                    let name = match (outer.name(&found), inner.field()) {
                        (Some(name), Some(field)) if has_several => Some(format!("{name}.{field}")),
                        (name, field) => name.or(field).map(String::from),
                    };
                    let structure =
                        inner.structure(&found, false).or_else(|| outer.structure(&found, inner.field().is_some()));
                    (heap(name, &outer.location, bytes), structure)
                }
                Origin::LibraryHeap(location) => (heap(None, &self.locations[location.0 as usize], bytes), None),
                Origin::Mapped(_) | Origin::File(_) => (data(DataKind::Mapped), None),
                Origin::ModuleCode(_) => (data(DataKind::Code), None),
                Origin::Static { module, address } => {
                    let declaration = by_module.get(module).and_then(|found| found.statics.get(address));
                    let (file, line) = declaration.map(|it| (names::source_path(&it.file), it.line)).unzip();
                    let element = declaration.map(|it| &it.element).filter(|it| it.indirections == 0);
                    (Data { file, line, ..data(DataKind::Static) }, element.and_then(|it| it.structure.clone()))
                }
                Origin::Unnamed(_) => (data(DataKind::Static), None),
                Origin::Stack => (data(DataKind::Stack), None),
                Origin::Code { location, .. } => {
                    let Location { file, line, .. } = self.locations[location.0 as usize].clone();
                    (Data { file, line, ..data(DataKind::Code) }, None)
                }
                Origin::Area(_) | Origin::Other => (data(DataKind::Other), None),
            }
        };
        let (data, structures): (Vec<Data>, Vec<_>) = self.data.iter().map(describe).unzip();
        let known = structures.into_iter().enumerate().filter_map(|(index, it)| Some((DataId::new(index), it?)));
        self.structures.get_or_init(|| known.collect());
        Catalogue { locations: self.locations.clone(), data }
    }
}
