//! Finds the declarations of variables, fields and structures in DWARF.

use std::path::{Path, PathBuf};

use addr2line::gimli::{self, AttributeValue, Operation, UnitOffset, UnitRef};
use rustc_hash::{FxHashMap, FxHashSet};
use tilewright_model::stream::Structure;

use super::dwarf::find_in_units;
use super::names;
use super::types::{Element, Entry, Reader, Types, number, type_of};

/// What to look for in a file.
#[derive(Default)]
pub struct Wanted<'a> {
    /// The static variables that start at these addresses.
    pub addresses: FxHashSet<u64>,
    /// Only the units that have one of these files, which are given without their folders, are searched for the rest.
    pub files: FxHashSet<&'a str>,
    /// The variables, fields and structures that have one of these names, and the variables on one of these lines.
    pub names: FxHashSet<&'a str>,
    pub lines: FxHashSet<u64>,
}

pub struct Declaration {
    pub name: String,
    pub file: String,
    pub line: u32,
    pub is_field: bool,
    pub element: Element,
}

#[derive(Default)]
pub struct Found {
    pub statics: FxHashMap<u64, Declaration>,
    pub others: Vec<Declaration>,
    pub structures: Vec<Structure>,
}

/// What can't be read is left out.
pub fn find(path: &Path, wanted: &Wanted<'_>) -> Found {
    let mut found = Found::default();
    // On macOS the debug information is in a bundle beside the program.
    let bundle = Path::new(&format!("{}.dSYM", path.display())).join("Contents/Resources/DWARF");
    let bundled = std::fs::read_dir(bundle).ok().and_then(|mut files| Some(files.next()?.ok()?.path()));
    find_in_units(&bundled.unwrap_or_else(|| path.to_owned()), |unit| {
        let files = unit.line_program.iter().flat_map(|program| program.header().file_names());
        let mut paths = files.filter_map(|file| unit.attr_string(file.path_name()).ok());
        let has_wanted_file = paths.any(|path| wanted.files.contains(file_name(&path.to_string_lossy())));
        if has_wanted_file || found.statics.len() < wanted.addresses.len() {
            search(unit, wanted, has_wanted_file, &mut found);
        }
        None::<()>
    });
    found
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn search(unit: UnitRef<'_, Reader<'_>>, wanted: &Wanted<'_>, has_wanted_file: bool, found: &mut Found) -> Option<()> {
    let (mut types, mut entries) = (Types { unit, language: None, standard: Vec::new() }, unit.unit.entries());
    let (mut depth, mut statics, mut others, mut structures) = (0, Vec::new(), Vec::new(), Vec::new());
    while let Some((change, entry)) = entries.next_dfs().ok()? {
        depth += change;
        if let Some(open) = types.standard.last_mut().filter(|it| it.end == usize::MAX && depth <= 1) {
            open.end = entry.offset().0;
        }
        let name = || unit.attr_string(entry.attr_value(gimli::DW_AT_name).ok()??).ok()?.to_string().ok();
        let has_wanted_name = || has_wanted_file && name().is_some_and(|name| wanted.names.contains(name));
        match entry.tag() {
            gimli::DW_TAG_compile_unit => {
                if let Ok(Some(AttributeValue::Language(language))) = entry.attr_value(gimli::DW_AT_language) {
                    types.language = Some(language);
                }
            }
            gimli::DW_TAG_namespace if depth == 1 && name() == Some("std") => {
                types.standard.push(entry.offset().0..usize::MAX)
            }
            gimli::DW_TAG_variable => {
                let address = static_address(unit, entry).filter(|address| wanted.addresses.contains(address));
                statics.extend(address.map(|address| (address, entry.offset())));
                let line = number(entry, gimli::DW_AT_decl_line).filter(|_| has_wanted_file);
                if has_wanted_name() || line.is_some_and(|line| wanted.lines.contains(&line)) {
                    others.push(entry.offset());
                }
            }
            gimli::DW_TAG_member | gimli::DW_TAG_formal_parameter if has_wanted_name() => others.push(entry.offset()),
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_typedef if has_wanted_name() => {
                structures.push(entry.offset());
            }
            _ => {}
        }
    }
    found
        .statics
        .extend(statics.into_iter().filter_map(|(address, offset)| Some((address, declaration(&types, offset)?))));
    let mut paths = FxHashMap::default();
    for offset in others {
        let is_users =
            |it: &Declaration| *paths.entry(it.file.clone()).or_insert_with(|| !names::is_standard(&it.file));
        found.others.extend(declaration(&types, offset).filter(is_users));
    }
    let elements = structures.into_iter().filter_map(|offset| types.element(offset));
    found.structures.extend(elements.filter(|it| it.indirections == 0).filter_map(|it| it.structure));
    Some(())
}

fn static_address<'a>(unit: UnitRef<'_, Reader<'a>>, entry: &Entry<'a, '_>) -> Option<u64> {
    let mut expression = entry.attr_value(gimli::DW_AT_location).ok()??.exprloc_value()?.0;
    match Operation::parse(&mut expression, unit.encoding()).ok()? {
        Operation::Address { address } => Some(address),
        Operation::AddressIndex { index } => unit.address(index).ok(),
        _ => None,
    }
}

fn declaration(types: &Types<'_, '_>, offset: UnitOffset) -> Option<Declaration> {
    let (unit, entry) = (types.unit, types.unit.unit.entry(offset).ok()?);
    // A definition leaves out what its earlier `extern` declaration has said.
    let earlier = match entry.attr_value(gimli::DW_AT_specification).ok()? {
        Some(AttributeValue::UnitRef(offset)) => unit.unit.entry(offset).ok(),
        _ => None,
    };
    let both = || [&entry].into_iter().chain(&earlier);
    let path = |index| {
        let header = unit.line_program.as_ref()?.header();
        let file = header.file(index)?;
        let parts = [file.directory(header), Some(file.path_name())].into_iter().flatten();
        let parts = unit.comp_dir.into_iter().chain(parts.filter_map(|part| unit.attr_string(part).ok()));
        let path: PathBuf = parts.map(|part| part.to_string_lossy().into_owned()).collect();
        Some(path.to_string_lossy().into_owned())
    };
    // Rust gives no place for a field.
    let is_field = entry.tag() == gimli::DW_TAG_member;
    let file = both().find_map(|it| match it.attr_value(gimli::DW_AT_decl_file).ok()?? {
        AttributeValue::FileIndex(index) => path(index),
        _ => None,
    });
    Some(Declaration {
        name: both().find_map(|it| types.name(it)).unwrap_or_default(),
        file: file.or(is_field.then(String::new))?,
        line: both().find_map(|it| number(it, gimli::DW_AT_decl_line)).unwrap_or(0).try_into().ok()?,
        is_field,
        element: both().find_map(type_of).and_then(|kind| types.element(kind)).unwrap_or_default(),
    })
}
