//! Finds where the watched functions start in a file's code, and which registers hold their arguments there.

use std::collections::BTreeMap;
use std::ops::Range;

use super::argument_flow::{ArgumentFlow, FlowFinder};
use crate::decode::{Gpr, WatchPoint};
use crate::executable::ElfFile;
use crate::program::{Linkage, Size, Watch};

pub(super) struct WatchedFunctions {
    list: Vec<Watch>,
    points: BTreeMap<u64, WatchPoint>,
}

impl WatchedFunctions {
    pub fn new(list: Vec<Watch>) -> Self {
        Self { list, points: BTreeMap::new() }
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

    fn position_of(&self, symbol: &[u8]) -> Option<usize> {
        // Most names differ from the symbol in their first letter, which is quick to see.
        let may_match = |name: &[u8]| name.first() == symbol.first() || name.starts_with(b"*");
        self.list.iter().position(|watch| may_match(watch.name.as_bytes()) && watch.matches(symbol))
    }

    /// Takes the code that has been mapped at `addresses`, from this offset of a file on.
    pub fn find(&mut self, file: &ElfFile, addresses: Range<u64>, offset: u64) {
        let mut named: Vec<(usize, u64)> =
            file.functions().filter_map(|it| Some((self.position_of(it.name)?, it.addresses.start))).collect();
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
/// be told. The function then passes its arguments on to another, which may be watched itself.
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
