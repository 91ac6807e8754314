//! Finds which arguments a function still has, where the compiler has dropped those that it doesn't use.

use std::path::Path;

use addr2line::gimli::{self, AttributeValue, Operation, Register, UnitRef, X86_64};

use super::dwarf::find_in_units;
use super::types::{Entry, Reader};

/// The registers of the first four arguments, by the System V convention.
const REGISTERS: [Register; 4] = [X86_64::RDI, X86_64::RSI, X86_64::RDX, X86_64::RCX];

/// The number from 0 of the last argument of the function that starts at an address. It is `None` if the function has the
/// arguments that were declared, or if the file doesn't say.
pub fn last_argument(path: &Path, address: u64) -> Option<u8> {
    find_in_units(path, |unit| holds(unit, address).then(|| last_in_unit(unit, address)))?
}

fn holds(unit: UnitRef<'_, Reader<'_>>, address: u64) -> bool {
    let Ok(mut ranges) = unit.unit_ranges() else { return false };
    std::iter::from_fn(|| ranges.next().ok()?).any(|range| (range.begin..range.end).contains(&address))
}

fn last_in_unit<'a>(unit: UnitRef<'_, Reader<'a>>, address: u64) -> Option<u8> {
    let starts_there = |entry: &Entry<'a, '_>| {
        let start = entry.attr_value(gimli::DW_AT_low_pc).ok().flatten();
        start.and_then(|start| unit.attr_address(start).ok()?) == Some(address)
    };
    let mut entries = unit.unit.entries();
    let function = loop {
        let (_, entry) = entries.next_dfs().ok()??;
        if entry.tag() == gimli::DW_TAG_subprogram && starts_there(entry) {
            break entry.clone();
        }
    };
    // A function that was also inlined is described by the entry that its copies share.
    let shared = match function.attr_value(gimli::DW_AT_abstract_origin).ok()? {
        Some(AttributeValue::UnitRef(offset)) => unit.unit.entry(offset).ok(),
        _ => None,
    };
    let changed = Ok(Some(AttributeValue::CallingConvention(gimli::DW_CC_nocall)));
    [&function].into_iter().chain(&shared).find(|it| it.attr_value(gimli::DW_AT_calling_convention) == changed)?;

    let mut tree = unit.unit.entries_tree(Some(function.offset())).ok()?;
    let (mut children, mut last) = (tree.root().ok()?.children(), None);
    while let Some(child) = children.next().ok()? {
        if child.entry().tag() == gimli::DW_TAG_formal_parameter {
            last = last.max(argument_at(unit, child.entry(), address));
        }
    }
    last
}

/// The number of the argument whose register holds a parameter at an address.
fn argument_at<'a>(unit: UnitRef<'_, Reader<'a>>, parameter: &Entry<'a, '_>, address: u64) -> Option<u8> {
    let location = parameter.attr_value(gimli::DW_AT_location).ok()??;
    let mut expression = location.exprloc_value().or_else(|| {
        let mut list = unit.attr_locations(location).ok()??;
        let mut places = std::iter::from_fn(|| list.next().ok()?);
        places.find(|it| (it.range.begin..it.range.end).contains(&address)).map(|it| it.data)
    })?;
    let Operation::Register { register } = Operation::parse(&mut expression.0, unit.encoding()).ok()? else {
        return None;
    };
    (0..).zip(REGISTERS).find_map(|(number, own)| (own == register).then_some(number))
}
