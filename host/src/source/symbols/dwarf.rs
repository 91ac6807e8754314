//! Goes through the units of a file's debug information.

use std::path::Path;

use addr2line::gimli::{self, EndianSlice, RunTimeEndian, UnitRef};
use object::{Object, ObjectSection};

use super::types::Reader;

/// Visits units until one gives an answer. What can't be read is left out.
pub fn find_in_units<T>(path: &Path, mut visit: impl FnMut(UnitRef<'_, Reader<'_>>) -> Option<T>) -> Option<T> {
    let bytes = super::layout::map(path)?;
    let file = object::File::parse(&*bytes).ok()?;
    let section = |id: gimli::SectionId| file.section_by_name(id.name())?.uncompressed_data().ok();
    let sections = gimli::DwarfSections::load(|id| Ok::<_, ()>(section(id).unwrap_or_default())).ok()?;
    let endian = if file.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
    let dwarf = sections.borrow(|section| EndianSlice::new(section, endian));
    let mut units = dwarf.units();
    while let Some(header) = units.next().ok()? {
        if let Some(answer) = visit(dwarf.unit(header).ok()?.unit_ref(&dwarf)) {
            return Some(answer);
        }
    }
    None
}
