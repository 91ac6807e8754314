//! Finds where the watched functions start in a file's code, and which registers hold their arguments there.

use std::collections::BTreeMap;
use std::ops::Range;

use memchr::memmem::Finder;

use super::argument_flow::{ArgumentFlow, FlowFinder};
use super::stored_result::{StoredResult, Success};
use crate::block::{ResultPlace, WatchedCall};
use crate::decode::{Gpr, WatchPoint};
use crate::executable::ElfFile;
use crate::program::{Linkage, Size, Watch};

/// A name, divided at each `*`. A large program has a few hundred thousand symbols to compare it with.
enum Pattern {
    Exact(Vec<u8>),
    Parts { start: Vec<u8>, middle: Vec<Finder<'static>>, end: Vec<u8> },
}

impl Pattern {
    fn new(name: &str) -> Self {
        let mut parts = name.split('*');
        let (Some(start), Some(end)) = (parts.next(), parts.next_back()) else { return Self::Exact(name.into()) };
        let middle = parts.map(|part| Finder::new(part).into_owned()).collect();
        Self::Parts { start: start.into(), middle, end: end.into() }
    }

    fn matches<'s>(&self, symbol: &'s [u8]) -> bool {
        match self {
            Self::Exact(name) => name == symbol,
            Self::Parts { start, middle, end } => {
                let after = |rest: &'s [u8], part: &Finder| Some(&rest[part.find(rest)? + part.needle().len()..]);
                let between = symbol.strip_prefix(&start[..]).and_then(|rest| rest.strip_suffix(&end[..]));
                between.and_then(|between| middle.iter().try_fold(between, after)).is_some()
            }
        }
    }
}

/// A watched function, as it was compiled.
struct Found {
    point: WatchPoint,
    /// It is empty for [`ResultPlace::Register`].
    results: Vec<StoredResult>,
}

impl Found {
    fn new(function: usize, arguments: [Gpr; 4], results: Vec<StoredResult>) -> Self {
        let result_place = if results.is_empty() { ResultPlace::Register } else { ResultPlace::Memory };
        Self { point: WatchPoint { call: WatchedCall { function, result_place }, arguments }, results }
    }

    fn as_declared(function: usize, size: Size) -> Self {
        let result =
            matches!(size, Size::Stored(_)).then_some(StoredResult { offset: 0, success: Success::IfZeroIsReturned });
        Self::new(function, std::array::from_fn(|number| Gpr::ARGUMENTS[number]), result.into_iter().collect())
    }
}

pub(super) struct WatchedFunctions {
    list: Vec<Watch>,
    /// An entry for each of the list's.
    patterns: Vec<Pattern>,
    points: BTreeMap<u64, Found>,
}

impl WatchedFunctions {
    pub fn new(list: Vec<Watch>) -> Self {
        Self { patterns: list.iter().map(|watch| Pattern::new(&watch.name)).collect(), list, points: BTreeMap::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub fn at(&self, address: u64) -> Option<WatchPoint> {
        Some(self.points.get(&address)?.point)
    }

    /// The ways in which the function at an address can store its result.
    pub fn stored_results(&self, address: u64) -> &[StoredResult] {
        self.points.get(&address).map_or(&[], |found| &found.results)
    }

    pub fn size(&self, point: WatchPoint) -> Size {
        self.list[point.call.function].size
    }

    pub fn forget(&mut self, addresses: Range<u64>) {
        while let Some((&address, _)) = self.points.range(addresses.clone()).next() {
            self.points.remove(&address);
        }
    }

    /// Takes the code that has been mapped at `addresses`, from this offset of a file on.
    pub fn find(&mut self, file: &ElfFile, addresses: Range<u64>, offset: u64) {
        let mut named = Vec::new();
        for symbol in file.functions() {
            let matching = self.patterns.iter().enumerate().filter(|(_, pattern)| pattern.matches(symbol.name));
            named.extend(matching.map(|(function, _)| (function, symbol.addresses.start)));
        }
        // Of several claims to one function, that of the first in the list counts.
        named.sort_unstable();
        let (mut finder, mut points) = (FlowFinder::new(file), Vec::new());
        for (function, start) in named {
            let Watch { size, linkage, .. } = self.list[function];
            let declared = Found::as_declared(function, size);
            let Some(flow) = (linkage != Linkage::External).then(|| finder.flow(start)).flatten() else {
                points.extend((linkage != Linkage::CalledByRealloc).then_some((start, declared)));
                continue;
            };
            let Some(point) = as_compiled(declared.point, size, &flow) else { continue };
            points.extend((linkage == Linkage::Internal).then_some((start, Found { point, ..declared })));
            points.extend(helpers_of(point, size, linkage, flow));
        }
        for (start, found) in points {
            let address =
                file.offset_of(start).map(|position| addresses.start.wrapping_add(position.wrapping_sub(offset)));
            if let Some(address) = address.filter(|address| addresses.contains(address)) {
                self.points.entry(address).or_insert(found);
            }
        }
    }
}

/// Finds the size where earlier arguments were dropped, which makes it the last that is used. Returns `None` if that can't
/// be told. The function then usually passes its arguments on to another, which may be watched itself.
fn as_compiled(mut point: WatchPoint, size: Size, flow: &ArgumentFlow) -> Option<WatchPoint> {
    if let Size::Argument(declared @ 1..) = size {
        let mut registers = point.arguments.get(..=declared.into())?.iter().copied();
        let last = registers.rfind(|&it| flow.used.union(flow.maybe_used).contains(it))?;
        point.arguments[usize::from(declared)] = Some(last).filter(|&last| flow.used.contains(last))?;
    }
    Some(point)
}

/// The functions that do a watched function's work. Its inlined copies call them too.
fn helpers_of(point: WatchPoint, size: Size, linkage: Linkage, flow: ArgumentFlow) -> Vec<(u64, Found)> {
    let is_part = linkage == Linkage::CalledByRealloc;
    let (calls, storing_calls, needed) = match size {
        Size::None if is_part => (flow.releasing_calls, Default::default(), [0, 0]),
        Size::None => (flow.last_calls, Default::default(), [0, 0]),
        Size::Argument(number) if is_part => (flow.returned_calls, flow.storing_calls, [number, number]),
        Size::Argument(number) => (flow.returned_calls, flow.storing_calls, [0, number]),
        Size::Product(..) | Size::Stored(_) => return Vec::new(),
    };
    let calls = storing_calls.into_iter().chain(calls.into_iter().map(|call| (call, Vec::new())));
    let helpers = calls.filter_map(|(call, results)| {
        let mut arguments = [Gpr::RDI; _];
        for number in needed.map(usize::from) {
            *arguments.get_mut(number)? = call.register_of(*point.arguments.get(number)?)?;
        }
        Some((call.callee, Found::new(point.call.function, arguments, results)))
    });
    helpers.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_any_letters() {
        let matches = |name, symbols: [&str; 3]| symbols.map(|symbol| Pattern::new(name).matches(symbol.as_bytes()));
        assert_eq!(matches("free", ["free", "free_sized", "cfree"]), [true, false, false]);
        assert_eq!(matches("*alloc", ["alloc", "malloc", "alloca"]), [true, true, false]);
        assert_eq!(matches("a*b*a", ["aba", "axbxa", "axa"]), [true, true, false]);
    }
}
