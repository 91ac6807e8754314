//! Finds the functions of a C or C++ program that `tilewright cc` hasn't compiled, such as those of a stale object file.

use std::ops::Range;
use std::path::Path;

use addr2line::gimli::{self, UnitRef};
use object::{Object, ObjectSymbol, SymbolKind};

use super::dwarf::find_in_units;
use super::types::Reader;
use super::{layout, names};

/// The debug information has the compiler's options, and `tilewright cc` gives it one of these.
const INSTRUMENTING: [&str; 2] = ["-fsanitize=address", "-fsanitize=kernel-address"];

/// Names a file's global functions that lie outside its instrumented units. Returns `None` if it has no such unit, or if
/// some of it is Rust, whose options aren't recorded.
pub fn functions_not_rebuilt(path: &Path) -> Option<Vec<String>> {
    let mut rebuilt = Vec::new();
    let rust_unit = find_in_units(path, |unit| {
        let producer = producer(unit)?;
        if INSTRUMENTING.iter().any(|option| producer.contains(option)) {
            rebuilt.extend(addresses(unit).into_iter().flatten());
        }
        producer.contains("rustc version").then_some(())
    });
    if rust_unit.is_some() || rebuilt.is_empty() {
        return None;
    }
    rebuilt.sort_by_key(|addresses| addresses.start);
    let is_rebuilt = |address: u64| {
        let earlier = &rebuilt[..rebuilt.partition_point(|addresses| addresses.start <= address)];
        earlier.last().is_some_and(|addresses| addresses.contains(&address))
    };
    let bytes = layout::map(path)?;
    let file = object::File::parse(&*bytes).ok()?;
    // Local and weak symbols include those that the compiler and the linker make up, which have no debug information.
    let functions = file
        .symbols()
        .filter(|it| it.kind() == SymbolKind::Text && it.is_definition() && it.is_global() && !it.is_weak());
    let others = functions.filter(|function| !is_rebuilt(function.address()));
    let named = others.filter_map(|function| Some(names::function(&names::demangled(function.name().ok()?))));
    Some(named.filter(|name| !is_runtime_function(name)).collect())
}

/// The compiler that has made a unit, with its options.
fn producer(unit: UnitRef<'_, Reader<'_>>) -> Option<String> {
    let mut entries = unit.entries_tree(None).ok()?;
    let producer = entries.root().ok()?.entry().attr_value(gimli::DW_AT_producer).ok()??;
    Some(unit.attr_string(producer).ok()?.to_string_lossy().into_owned())
}

fn addresses(unit: UnitRef<'_, Reader<'_>>) -> Option<Vec<Range<u64>>> {
    let mut ranges = unit.unit_ranges().ok()?;
    Some(std::iter::from_fn(|| ranges.next().ok()?).map(|range| range.begin..range.end).collect())
}

/// Whether a function belongs to the start-up code or to a standard library, which nobody is expected to rebuild.
fn is_runtime_function(name: &str) -> bool {
    name.starts_with('_') || name.starts_with("operator") || name.contains("std::") || name.contains("__gnu")
}
