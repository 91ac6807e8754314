//! The functions, source lines and static variables of one program or library.

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::path::{Path, PathBuf};

use addr2line::Loader;
use rustc_hash::FxHashMap;
use tilewright_model::stream::Location;

use super::layout::{Layout, Symbol, symbol_at};
use super::names;

/// A file that was loaded. It is read when it is first asked about, since most libraries never are.
pub struct Module {
    pub path: PathBuf,
    /// Whether it is one of the system's libraries, whose code is not the user's own even if its lines are known.
    pub is_system_library: bool,
    debug: OnceCell<Option<Loader>>,
    layout: OnceCell<Layout>,
    /// The debug information repeats the same few paths and names, which take long to put in their final form.
    paths: Conversions,
    functions: Conversions,
}

#[derive(Default)]
struct Conversions(RefCell<FxHashMap<String, String>>);

impl Conversions {
    fn get(&self, raw: &str, convert: impl FnOnce(&str) -> String) -> String {
        let known = self.0.borrow().get(raw).cloned();
        known.unwrap_or_else(|| self.0.borrow_mut().entry(raw.into()).or_insert(convert(raw)).clone())
    }
}

/// What is known about one instruction.
pub struct Code {
    /// The innermost inlined frame that is the user's own or, if there is none, the innermost of all.
    pub location: Location,
    /// The calls that were inlined on the way to `location`, outermost first. A standard library's are left out, unless
    /// one is the first. Each has its column.
    pub inlined_calls: Vec<(Location, u32)>,
    pub is_users: bool,
    /// The column of `location`, from 1, or 0 if it is unknown.
    pub column: u32,
    /// Each function that was inlined on the way to the instruction, innermost first, and then the one that holds it.
    pub functions: Vec<String>,
}

impl Module {
    pub fn new(path: PathBuf) -> Self {
        let is_system_library = ["/lib", "/lib64", "/usr/lib", "/usr/lib64"].iter().any(|it| path.starts_with(it))
            && path.file_name().is_some_and(|name| name.to_string_lossy().contains(".so"));
        let (debug, layout, paths, functions) = Default::default();
        Self { path, is_system_library, debug, layout, paths, functions }
    }

    pub fn layout(&self) -> &Layout {
        self.layout.get_or_init(|| Layout::read(&self.path).unwrap_or_default())
    }

    /// The file that has its debug information, if any has.
    pub fn debug_file(&self) -> &Path {
        self.layout().debug_file.as_deref().unwrap_or(&self.path)
    }

    fn loader(&self) -> Option<&Loader> {
        // Every program runs these two, whose lines take longer to unpack than a short program takes to profile.
        let is_c_library = || ["libc.so", "ld-linux"].iter().any(|name| self.file_name().starts_with(name));
        let open = || Loader::new_with_sup(self.debug_file(), self.layout().shared_debug_file.as_ref()).ok();
        self.debug.get_or_init(|| if self.is_system_library && is_c_library() { None } else { open() }).as_ref()
    }

    /// The address that stands for all those with the same [`code_at`](Self::code_at) as this one, as far as that is easily
    /// known. Without debug information, that is the start of its function.
    pub fn representative(&self, address: u64) -> u64 {
        let has_lines = self.layout().has_lines && self.loader().is_some();
        let function = symbol_at(&self.layout().functions, address).ok().filter(|_| !has_lines);
        function.map_or(address, |function| function.addresses.start)
    }

    /// Describes the instruction that holds the byte at this address of the file.
    pub fn code_at(&self, address: u64) -> Code {
        let loader = self.loader();
        let mut frames = loader.and_then(|loader| loader.find_frames(address).ok());
        let (mut locations, mut columns) = (Vec::new(), Vec::new());
        while let Some(frame) = frames.as_mut().and_then(|frames| frames.next().ok().flatten()) {
            let function = frame.function.as_ref().and_then(|name| {
                let shorten = |raw: &str| names::function(&addr2line::demangle_auto(raw.into(), name.language));
                Some(self.functions.get(&name.raw_name().ok()?, shorten))
            });
            columns.push(frame.location.as_ref().and_then(|location| location.column).unwrap_or(0));
            let (file, line) = frame.location.map_or((None, None), |location| (location.file, location.line));
            locations.push(Location {
                file: file.map(|file| self.paths.get(file, names::source_path)),
                line: line.filter(|&line| line > 0),
                function: function.unwrap_or_else(|| self.function_name(address)),
                inlined_at: None,
            });
        }
        match locations.last_mut() {
            None => locations.push(Location { function: self.function_name(address), ..Location::default() }),
            // The debug information has the C library's inner names, such as `__GI___libc_malloc`.
            Some(outermost) if self.is_system_library => outermost.function = self.function_name(address),
            Some(_) => {}
        }
        columns.resize(locations.len(), 0);
        let is_users =
            |it: &Location| !self.is_system_library && it.file.as_deref().is_some_and(|file| !names::is_standard(file));
        let users = locations.iter().position(is_users);
        let functions = locations.iter().map(|it| it.function.clone()).collect();
        let mut outwards = locations.into_iter().zip(columns).skip(users.unwrap_or(0));
        let (mut location, column) = outwards.next().unwrap_or_default();
        // An instruction that the optimiser made from several lines has none. It is usually for the line of the next one.
        if location.line.is_none() && location.file.is_some() {
            let nearby = (1..32).chain((-64..0).rev()).map(|distance| address.wrapping_add_signed(distance));
            let nearby = nearby.filter_map(|address| loader?.find_location(address).ok()?);
            let mut same_file =
                nearby.filter(|near| near.file.map(|file| self.paths.get(file, names::source_path)) == location.file);
            location.line = same_file.find_map(|near| near.line.filter(|&line| line > 0));
        }
        let inlined_calls = outwards.rev().enumerate().filter(|(depth, (call, _))| *depth == 0 || is_users(call));
        Code {
            location,
            inlined_calls: inlined_calls.map(|(_, call)| call).collect(),
            column,
            is_users: users.is_some(),
            functions,
        }
    }

    /// The name that the symbols give. Without any, it is the file's name and the function's address in it.
    fn function_name(&self, address: u64) -> String {
        match symbol_at(&self.layout().functions, address) {
            _ if self.is_stub(address) => format!("(stubs of {})", self.file_name()),
            Ok(Symbol { name, addresses }) if name.is_empty() => format!("{}+{:#x}", self.file_name(), addresses.start),
            Ok(Symbol { name, .. }) => {
                self.functions.get(without_cold_suffix(name), |name| names::function(&names::demangled(name)))
            }
            Err(_) => {
                let unsized_symbol = self.debug.get().and_then(|loader| loader.as_ref()?.find_symbol(address));
                let name = unsized_symbol.filter(|_| self.layout().functions.iter().all(|it| !it.name.is_empty()));
                name.map_or_else(
                    || format!("(in {})", self.file_name()),
                    |name| names::function(&names::demangled(name)),
                )
            }
        }
    }

    pub fn is_stub(&self, address: u64) -> bool {
        self.layout().stubs.iter().any(|stubs| stubs.contains(&address))
    }

    /// Whether a function starts at this address. The part that a compiler has set aside as rarely run doesn't count.
    pub fn starts_function(&self, address: u64) -> bool {
        symbol_at(&self.layout().functions, address)
            .is_ok_and(|it| it.addresses.start == address && without_cold_suffix(&it.name) == it.name)
    }

    pub fn file_name(&self) -> Cow<'_, str> {
        self.path.file_name().unwrap_or_default().to_string_lossy()
    }

    /// The variable that holds an address of the file. If there is none, the error has the gap around that address.
    pub fn static_at(&self, address: u64) -> Result<&Symbol, Range<u64>> {
        symbol_at(&self.layout().statics, address)
    }
}

fn without_cold_suffix(symbol: &str) -> &str {
    symbol.split(".cold").next().unwrap_or(symbol)
}
