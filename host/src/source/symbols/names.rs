//! Gives files, functions and data the names that their author would use.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// A source file's path, relative to the current folder if it lies inside it. A saved profile can then be compared with
/// one from another checkout.
pub fn source_path(path: &str) -> String {
    static CURRENT: LazyLock<PathBuf> = LazyLock::new(|| std::env::current_dir().unwrap_or_default());
    let path = std::fs::canonicalize(path).unwrap_or_else(|_| Path::new(path).components().collect());
    let is_inside = CURRENT.parent().is_some() && !is_standard(&path.to_string_lossy());
    path.strip_prefix(&*CURRENT).ok().filter(|_| is_inside).unwrap_or(&path).display().to_string()
}

/// Whether a source file belongs to the standard library of Rust, C or C++.
pub fn is_standard(path: &str) -> bool {
    let starts = ["/rustc/", "/rust/deps/", "library/", "/usr/include/"];
    let folders =
        ["/lib/rustlib/", "/include/c++/", "/lib/gcc/", "/lib/clang/", ".sdk/usr/include/", "/sysroot/usr/include/"];
    let is_own_library = path.starts_with("library/") && Path::new(path).exists();
    !is_own_library && (starts.iter().any(|it| path.starts_with(it)) || folders.iter().any(|it| path.contains(it)))
}

/// Whether a symbol or a function is one of those through which Rust calls its global allocator.
pub fn is_rusts_allocator(name: &str) -> bool {
    gives_rusts_new_block(name) || ["__rust_realloc", "__rust_dealloc"].iter().any(|end| name.ends_with(end))
}

/// Whether a symbol or a function is one through which Rust asks its global allocator for a new block.
pub fn gives_rusts_new_block(name: &str) -> bool {
    ["__rust_alloc", "__rust_alloc_zeroed"].iter().any(|end| name.ends_with(end))
}

/// Whether a function of Rust's standard library does little but ask the global allocator for a block.
pub fn asks_rusts_allocator(function: &str) -> bool {
    let name = function.rsplit("::").next().unwrap_or(function);
    function.trim_start_matches('<').starts_with("alloc::")
        && ["alloc", "realloc", "try_allocate_in", "finish_grow"].iter().any(|start| name.starts_with(start))
}

/// Whether a function of Rust's standard library does nothing but grow a vector, and so gets a block whenever it runs.
pub fn grows_rusts_vector(function: &str) -> bool {
    function.trim_start_matches('<').starts_with("alloc::raw_vec::")
        && ["::grow_one", "::do_reserve_and_handle", "::finish_grow"].iter().any(|end| function.ends_with(end))
}

/// A symbol's name in its source. A C name is left alone, as one such as `d` would be taken for a C++ type.
pub fn demangled(symbol: &str) -> String {
    let is_mangled = symbol.starts_with('_') && symbol.trim_start_matches('_').starts_with(['Z', 'R']);
    if is_mangled { addr2line::demangle_auto(symbol.into(), None).into_owned() } else { symbol.into() }
}

/// A demangled function name, without its parameters and without the arguments of its templates. A Rust closure gets
/// the name of the function around it.
pub fn function(demangled: &str) -> String {
    let demangled = demangled.replace("(anonymous namespace)::", "").replace("::{{closure}}", "");
    let (mut name, mut depth) = (String::new(), 0_usize);
    for letter in demangled.chars() {
        let is_operator = name.rsplit("::").next().is_some_and(|last| last.starts_with("operator"));
        // Rust writes a trait's method as `<Type as Trait>::method`, whose brackets must stay.
        let follows_name = name.ends_with(|last: char| last.is_alphanumeric() || last == '_');
        match letter {
            '(' if depth == 0 && name.ends_with("operator") => name.push(letter),
            '<' if depth == 0 && is_operator => name.push(letter),
            '<' | '(' if depth > 0 || follows_name || is_operator => depth += 1,
            '>' | ')' if depth > 0 => depth -= 1,
            _ if depth == 0 => name.push(letter),
            _ => {}
        }
    }
    name.trim_end_matches(" const").into()
}

/// Whether `asked` names a function: in full, or by the last parts of its path. A closure belongs to its function.
pub fn is_function(name: &str, asked: &str) -> bool {
    let name = name.split("::{").next().unwrap_or(name);
    // GCC adds suffixes such as `.constprop.0` to its copies of a function.
    let name = name.split(['.', '[']).next().unwrap_or(name).trim_end();
    name.strip_suffix(asked).is_some_and(|rest| rest.is_empty() || rest.ends_with("::") || rest.ends_with(' '))
}

/// A static variable's name, from its symbol.
pub fn variable(symbol: &str) -> String {
    let name = demangled(symbol);
    // Clang calls a function's own static `function.name`. Both compilers may add a number, as in `name.0`.
    let last = name.rsplit('.').find(|part| part.parse::<u64>().is_err() && *part != "llvm").unwrap_or(&name);
    last.rsplit("::").next().unwrap_or(last).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shortens_names() {
        assert_eq!(function("geo::Grid<float, 3>::sum(std::vector<int> const&) const"), "geo::Grid::sum");
        assert_eq!(
            function("<alloc::vec::Vec<T> as core::clone::Clone>::clone"),
            "<alloc::vec::Vec as core::clone::Clone>::clone"
        );
        assert_eq!(function("Less::operator()(int, int)"), "Less::operator()");
        assert_eq!(["main.table", "table.3", "_ZL5table"].map(variable), ["table"; 3]);
        assert!(is_function("app::blur::{{closure}}", "blur") && is_function("blur.constprop.0", "blur"));
        assert!(!is_function("app::unblur", "blur") && !is_function("blur::helper", "blur"));
    }
}
