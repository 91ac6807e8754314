//! Matrix and trace file formats.

#[cfg(feature = "cli")]
pub mod compression;
#[cfg(all(feature = "cli", unix))]
pub mod linker_script;
#[cfg(feature = "cli")]
pub mod matrix;
#[cfg(feature = "cli")]
pub mod source;
pub mod trace;

/// The start of `text`, short enough for a one-line message.
fn excerpt(text: &str) -> String {
    const MOST_CHARACTERS: usize = 60;
    match text.char_indices().nth(MOST_CHARACTERS) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}
