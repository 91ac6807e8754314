//! The laboratory: a small simulated cache that holds real data, for running kernels and counting their traffic
//! exactly.
//!
//! The cache is word-addressed, fully associative, LRU and write-back. Its capacity is a number of *frames*, each of
//! which holds one line. The memory behind it is called the *image*. A run starts with a cold cache and ends with a
//! flush. Each operand starts on a line boundary, and the first starts at address 0.
//!
//! ```
//! use tilewright_core::kernel::transpose;
//! use tilewright_core::lab::{Lab, Log, Setup};
//! use tilewright_core::matrix::Size;
//!
//! let mut lab = Lab::<i32, 4, 8, 32>::new();
//! let mut log = Log::<32>::new();
//! let report = lab.transpose(Setup::new(2, 4), &transpose::recursive(1), Size::new(2, 2), &[1, 2, 3, 4], &mut log)?;
//! assert!(report.values().eq([1, 3, 2, 4]));
//! assert_eq!(report.counters.transfers(), 6);
//! assert_eq!(log.accesses()[1].to_string(), "store 4 line 2 miss");
//! # Ok::<(), tilewright_core::lab::LabError>(())
//! ```

mod error;
mod experiments;
pub mod limits;
mod observe;
mod run;
mod setup;

use core::num::NonZeroUsize;

pub use error::{Capacity, LabError, Parameter};
pub use experiments::{DotReport, Report};
pub use observe::{Digest, Event, Log, Observer};
pub use run::{Finished, Run};
pub use setup::{Setup, Word};

use crate::cache::{Cache, Slot};

/// The storage of a laboratory with words `W`: `FRAMES` frames, `DATA` words of line data, and a memory image of
/// `IMAGE` words.
///
/// The defaults hold every experiment within the [`limits`], in about 170 KB with 8-byte words. A new one is all
/// zeros, so put it in a `static`: it then takes no flash and never passes through the stack.
///
/// ```
/// use tilewright_core::lab::{Lab, Setup};
///
/// let mut lab = Lab::<i32, 2, 8, 64>::new();
/// let mut cache = lab.cache(Setup::new(4, 1))?; // One line of four words.
/// assert_eq!(cache.load(5)?.access.line, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Lab<W, const FRAMES: usize = 128, const DATA: usize = 8192, const IMAGE: usize = 12474> {
    slots: [Slot; FRAMES],
    data: [W; DATA],
    image: [W; IMAGE],
}

impl<W: Word, const FRAMES: usize, const DATA: usize, const IMAGE: usize> Lab<W, FRAMES, DATA, IMAGE> {
    /// Empty storage. Capacities that could hold no experiment fail at compile time.
    pub const fn new() -> Self {
        const { assert!(FRAMES > 0 && DATA > 0 && IMAGE > 0, "a laboratory needs a frame, a word of data and an image") };
        Self { slots: [Slot::EMPTY; FRAMES], data: [W::ZERO; DATA], image: [W::ZERO; IMAGE] }
    }

    /// A cold cache over a zeroed image, to load, store and flush on directly.
    pub fn cache(&mut self, setup: Setup) -> Result<Cache<'_, W>, LabError> {
        self.bench().cache(setup)
    }

    /// Starts a run for a kernel of your own. Pass `()` for no observer.
    pub fn start<O: Observer<W>>(&mut self, setup: Setup, observer: O) -> Result<Run<'_, W, O>, LabError> {
        self.bench().start(setup, observer)
    }

    fn bench(&mut self) -> Bench<'_, W> {
        Bench { slots: &mut self.slots, data: &mut self.data, image: &mut self.image }
    }
}

impl<W: Word, const FRAMES: usize, const DATA: usize, const IMAGE: usize> Default for Lab<W, FRAMES, DATA, IMAGE> {
    fn default() -> Self {
        Self::new()
    }
}

impl<W, const FRAMES: usize, const DATA: usize, const IMAGE: usize> core::fmt::Debug for Lab<W, FRAMES, DATA, IMAGE> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        write!(f, "Lab<{FRAMES}, {DATA}, {IMAGE}>")
    }
}

/// A `Lab` without its const parameters, so that its code is compiled only once for all capacities.
struct Bench<'s, W> {
    slots: &'s mut [Slot],
    data: &'s mut [W],
    image: &'s mut [W],
}

impl<'s, W: Word> Bench<'s, W> {
    fn cache(self, setup: Setup) -> Result<Cache<'s, W>, LabError> {
        setup.check(None)?;
        let too_small = |what, needed, capacity| LabError::Capacity { what, needed, capacity };
        let no_frames = too_small(Capacity::Frames, setup.frames, self.slots.len());
        let no_data = too_small(Capacity::Data, setup.frames * setup.line_words, self.data.len());
        let slots = self.slots.get_mut(..setup.frames).ok_or(no_frames)?;
        let data = self.data.get_mut(..setup.frames * setup.line_words).ok_or(no_data)?;
        self.image.fill(W::ZERO);
        NonZeroUsize::new(setup.line_words)
            .and_then(|words| Cache::laboratory(words, slots, data, self.image))
            .ok_or(no_frames)
    }

    fn start<O: Observer<W>>(self, setup: Setup, observer: O) -> Result<Run<'s, W, O>, LabError> {
        Ok(Run::new(self.cache(setup)?, observer))
    }
}
