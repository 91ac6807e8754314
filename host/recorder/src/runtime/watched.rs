//! Finds where the watched functions start in a file's code, and which registers hold their arguments there.

use std::collections::BTreeMap;
use std::ops::Range;

use memchr::memmem::Finder;

use super::argument_flow::{ArgumentFlow, FlowFinder};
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

pub(super) struct WatchedFunctions {
    list: Vec<Watch>,
    /// An entry for each of the list's.
    patterns: Vec<Pattern>,
    points: BTreeMap<u64, WatchPoint>,
}

impl WatchedFunctions {
    pub fn new(list: Vec<Watch>) -> Self {
        Self { patterns: list.iter().map(|watch| Pattern::new(&watch.name)).collect(), list, points: BTreeMap::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub fn at(&self, address: u64) -> Option<WatchPoint> {
        self.points.get(&address).copied()
    }

    pub fn size(&self, point: WatchPoint) -> Size {
        self.list[point.function].size
    }

    pub fn forget(&mut self, addresses: Range<u64>) {
        while let Some((&address, _)) = self.points.range(addresses.clone()).next() {
            self.points.remove(&address);
        }
    }

    /// Takes the code that has been mapped at `addresses`, from this offset of a file on.
    pub fn find(&mut self, file: &ElfFile, addresses: Range<u64>, offset: u64) {
        let mut named: Vec<(usize, u64)> = file
            .functions()
            .filter_map(|it| {
                Some((self.patterns.iter().position(|pattern| pattern.matches(it.name))?, it.addresses.start))
            })
            .collect();
        // Of several claims to one function, that of the first in the list counts.
        named.sort_unstable();
        let (mut finder, mut points) = (FlowFinder::new(file), Vec::new());
        for (function, start) in named {
            let (Watch { size, linkage, .. }, point) = (&self.list[function], WatchPoint::as_declared(function));
            let Some(flow) = (*linkage == Linkage::Internal).then(|| finder.flow(start)).flatten() else {
                points.push((start, point));
                continue;
            };
            let Some(point) = as_compiled(point, *size, &flow) else { continue };
            points.push((start, point));
            points.extend(helpers_of(point, *size, &flow));
        }
        for (start, point) in points {
            let address =
                file.offset_of(start).map(|position| addresses.start.wrapping_add(position.wrapping_sub(offset)));
            if let Some(address) = address.filter(|address| addresses.contains(address)) {
                self.points.entry(address).or_insert(point);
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
fn helpers_of(point: WatchPoint, size: Size, flow: &ArgumentFlow) -> Vec<(u64, WatchPoint)> {
    let (calls, needed) = match size {
        Size::None => (&flow.last_calls, [0, 0]),
        Size::Argument(number) => (&flow.returned_calls, [0, number]),
        Size::Product(..) | Size::Stored(_) => return Vec::new(),
    };
    let helpers = calls.iter().filter_map(|call| {
        let mut arguments = [Gpr::RDI; _];
        for number in needed.map(usize::from) {
            *arguments.get_mut(number)? = call.register_of(*point.arguments.get(number)?)?;
        }
        Some((call.callee, WatchPoint { arguments, ..point }))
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
