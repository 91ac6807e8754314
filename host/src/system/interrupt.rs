//! Removes temporary files when SIGINT, SIGTERM or SIGHUP ends the command, which runs no destructor.

#![cfg_attr(not(unix), allow(dead_code))]

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// What to do with a path if the command is interrupted.
#[derive(Clone, Copy, PartialEq)]
pub enum Removal {
    File,
    /// The folder is removed with all that it holds.
    Folder,
    FolderIfEmpty,
}

static REMOVALS: Mutex<Vec<(PathBuf, Removal)>> = Mutex::new(Vec::new());

fn removals() -> MutexGuard<'static, Vec<(PathBuf, Removal)>> {
    REMOVALS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A file or folder that an interruption removes, for as long as this lives.
pub struct Temporary<T> {
    pub value: T,
    _entry: Entry,
}

struct Entry(PathBuf);

impl<T: AsRef<Path>> Temporary<T> {
    /// No signal can end the command between the call of `create` and the listing of its result.
    pub fn new(removal: Removal, create: impl FnOnce() -> io::Result<T>) -> io::Result<Self> {
        #[cfg(unix)]
        unix::watch();
        let mut removals = removals();
        let value = create()?;
        removals.push((value.as_ref().to_owned(), removal));
        Ok(Self { _entry: Entry(value.as_ref().to_owned()), value })
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        removals().retain(|(path, _)| *path != self.0);
    }
}

#[cfg(unix)]
pub use unix::take_over;

#[cfg(unix)]
mod unix {
    use std::sync::atomic::{AtomicBool, Ordering};
    use std::sync::{Once, mpsc};
    use std::{fs, io, thread};

    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
    use signal_hook::iterator::Signals;

    use super::{Removal, removals};

    static IS_TAKEN_OVER: AtomicBool = AtomicBool::new(false);

    /// Catches the signals, but for any that the command was told to ignore, as `nohup` does.
    fn catch() -> io::Result<Signals> {
        let is_heeded = |&signal: &i32| {
            // SAFETY: with no new action, `sigaction` only fills in the old one, for which all zeros are valid.
            unsafe {
                let mut action: libc::sigaction = std::mem::zeroed();
                libc::sigaction(signal, std::ptr::null(), &mut action) != 0 || action.sa_sigaction != libc::SIG_IGN
            }
        };
        Signals::new([SIGINT, SIGTERM, SIGHUP].into_iter().filter(is_heeded))
    }

    /// From now on the signals don't end the command. The caller reads them, and ends its work in good order.
    pub fn take_over() -> io::Result<Signals> {
        catch().inspect(|_| IS_TAKEN_OVER.store(true, Ordering::SeqCst))
    }

    /// Starts the thread that waits for a signal. If no thread can be had, the signals keep their usual effect.
    pub(super) fn watch() {
        static STARTED: Once = Once::new();
        STARTED.call_once(|| {
            let (ready, is_ready) = mpsc::channel::<()>();
            let _ = thread::Builder::new().name("signals".into()).stack_size(64 << 10).spawn(move || {
                let Ok(mut signals) = catch() else { return };
                drop(ready);
                signals.forever().filter(|_| !IS_TAKEN_OVER.load(Ordering::SeqCst)).for_each(clean_up_and_end);
            });
            let _ = is_ready.recv();
        });
    }

    fn clean_up_and_end(signal: i32) {
        // The lock is held to the end, so that no more files are made.
        let removals = removals();
        for (path, removal) in removals.iter().rev() {
            let _ = match removal {
                Removal::File => fs::remove_file(path),
                Removal::Folder => fs::remove_dir_all(path),
                Removal::FolderIfEmpty => fs::remove_dir(path),
            };
        }
        // Dying of the signal, and not just exiting, tells a shell's loop to stop too.
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    }
}
