//! Adds pictures to a result's document, for `--html` and `--svg`.

pub mod bench;
mod causes;
mod curves;
pub mod hardware;
pub mod laboratory;
mod maps;
mod player;
#[cfg(unix)]
pub mod profile;
mod recording;
pub mod replay;
pub mod studies;
pub mod sweep;
