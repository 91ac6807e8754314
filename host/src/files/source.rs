//! The source files that a profile refers to.

use std::fs::File;
use std::io::Read;

use rustc_hash::FxHashMap;

/// A longer file is generated code, which nobody reads line by line.
const MAX_BYTES: u64 = 16 << 20;

/// Reads each file at most once.
#[derive(Default)]
pub(crate) struct Sources(FxHashMap<String, Option<Vec<String>>>);

impl Sources {
    /// The lines of a file, or `None` if it can't be read.
    pub fn lines(&mut self, path: &str) -> Option<&[String]> {
        let read = || {
            let mut bytes = Vec::new();
            std::fs::metadata(path).ok().filter(|file| file.is_file() && file.len() <= MAX_BYTES)?;
            File::open(path).ok()?.read_to_end(&mut bytes).ok()?;
            Some(String::from_utf8_lossy(&bytes).lines().map(String::from).collect())
        };
        self.0.entry(path.into()).or_insert_with(read).as_deref()
    }
}
