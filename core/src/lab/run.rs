//! The laboratory as a kernel's memory.

use super::{Capacity, Event, LabError, Observer, Word};
use crate::cache::{Cache, Counters};
use crate::memory::{Addressed, Memory, Span};
use crate::schedule::Tile;

/// A run in progress: place the operands, pass this to a kernel as its memory, and finish.
///
/// ```
/// use tilewright_core::lab::{Lab, Setup};
/// use tilewright_core::memory::Memory;
///
/// let mut lab = Lab::<i32, 2, 4, 16>::new();
/// let mut run = lab.start(Setup::new(2, 2), ())?;
/// let (x, mut y) = (run.place(&[7, 8, 9])?, run.reserve(1)?);
/// let last = run.load(&x, 2);
/// run.store(&mut y, 0, last);
/// let finished = run.finish()?;
/// assert_eq!((finished.words(y), finished.counters.transfers()), (&[9][..], 3));
/// # Ok::<(), tilewright_core::lab::LabError>(())
/// ```
#[derive(Debug)]
pub struct Run<'s, W, O> {
    cache: Cache<'s, W>,
    observer: O,
    /// The line boundary at which the next operand starts.
    next: usize,
    out_of_bounds: bool,
}

/// A run after its closing flush.
///
/// ```
/// use tilewright_core::lab::{Lab, Setup};
///
/// let mut lab = Lab::<i32, 2, 8, 64>::new();
/// let mut run = lab.start(Setup::new(2, 2), ())?;
/// let x = run.place(&[7, 8])?;
/// assert_eq!(run.finish()?.words(x), [7, 8]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Finished<'s, W> {
    /// The cache's counters at the end of the run.
    pub counters: Counters,
    image: &'s [W],
}

impl<'s, W> Finished<'s, W> {
    /// An operand, as it lies in backing memory.
    pub fn words(&self, span: Span<W>) -> &'s [W] {
        self.image.get(span.addresses()).unwrap_or_default()
    }
}

impl<'s, W: Word, O: Observer<W>> Run<'s, W, O> {
    pub(super) fn new(cache: Cache<'s, W>, observer: O) -> Self {
        Self { cache, observer, next: 0, out_of_bounds: false }
    }

    /// Makes room for an operand of `len` zeros, from the next line boundary.
    pub fn reserve(&mut self, len: usize) -> Result<Span<W>, LabError> {
        let (span, capacity) = (Span::new(self.next, len), self.cache.backing().len());
        let needed = span.addresses().end;
        if len > 0 && needed > capacity {
            return Err(LabError::Capacity { what: Capacity::Image, needed, capacity });
        }
        self.next = needed.checked_next_multiple_of(self.cache.line_words()).unwrap_or(usize::MAX);
        Ok(span)
    }

    /// Copies an operand into the image, from the next line boundary. This is not counted.
    pub fn place(&mut self, words: &[W]) -> Result<Span<W>, LabError> {
        let span = self.reserve(words.len())?;
        self.image(span).iter_mut().zip(words).for_each(|(word, &value)| *word = value);
        Ok(span)
    }

    pub(super) fn image(&mut self, span: Span<W>) -> &mut [W] {
        self.cache.backing_mut().get_mut(span.addresses()).unwrap_or_default()
    }

    /// The cache as it stands.
    pub fn cache(&self) -> &Cache<'s, W> {
        &self.cache
    }

    /// Flushes the cache and ends the run. Fails if the kernel ever reached outside an operand.
    pub fn finish(mut self) -> Result<Finished<'s, W>, LabError> {
        if self.out_of_bounds {
            return Err(LabError::Bounds);
        }
        self.cache.flush();
        self.observer.observe(Event::Flush, &self.cache);
        Ok(Finished { counters: self.cache.counters(), image: self.cache.into_backing() })
    }

    /// This is not inlined into a kernel's loads and stores, which keeps firmware small.
    #[inline(never)]
    fn access(&mut self, address: usize, new: Option<W>) -> W {
        match self.cache.access(address, new) {
            Ok(loaded) => {
                self.observer.observe(Event::Access(loaded.access), &self.cache);
                loaded.value
            }
            Err(_) => self.outside(),
        }
    }
}

impl<W: Word, O: Observer<W>> Memory for Run<'_, W, O> {
    #[inline]
    fn begin_tile(&mut self, tile: Tile) {
        self.observer.observe(Event::BeginTile(tile), &self.cache);
    }

    #[inline]
    fn end_tile(&mut self, tile: Tile) {
        self.observer.observe(Event::EndTile(tile), &self.cache);
    }
}

impl<W: Word, O: Observer<W>> Addressed<W> for Run<'_, W, O> {
    #[inline(always)]
    fn load_at(&mut self, address: usize) -> W {
        self.access(address, None)
    }

    #[inline(always)]
    fn store_at(&mut self, address: usize, value: W) {
        self.access(address, Some(value));
    }

    #[inline]
    fn outside(&mut self) -> W {
        self.out_of_bounds = true;
        W::ZERO
    }
}
