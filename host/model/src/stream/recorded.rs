//! Executions of blocks, in the form in which a recorder writes them.

use super::BlockId;

/// Executions that follow each other in memory, for [`Stream::run_recorded`](crate::Stream::run_recorded).
///
/// Each is a header and then the values that it supplies. The header's lowest [`COUNT_BITS`](Self::COUNT_BITS) count those
/// values, and the rest is the source's own number for the block.
#[derive(Clone, Copy, Debug)]
pub struct Recorded<'a> {
    /// They may go on past the last execution, which makes the last few quicker to run.
    pub words: &'a [u64],
    /// The position in `words` of the next execution.
    pub next: usize,
    /// No execution that starts here or later is run.
    pub end: usize,
    /// The source's numbers must stand for the same blocks whenever this is the same.
    pub numbering: u64,
    /// The block of the next execution, if the run has stopped at its number and is now to go on.
    pub next_block: Option<BlockId>,
    /// The run stops after a block that returns from this stack pointer, or from a higher one.
    pub stop_at_return: u64,
    /// The position of that execution, once the run has stopped after it.
    pub returned: Option<usize>,
}

/// One execution of a [`Recorded`].
#[derive(Clone, Copy)]
pub(crate) struct RecordedRun<'a> {
    pub number: usize,
    pub values: &'a [u64],
}

impl<'a> Recorded<'a> {
    /// The bits of a header that count the values.
    pub const COUNT_BITS: u32 = 6;
    /// No execution is longer than this, with its header.
    pub(crate) const MOST_WORDS: usize = 1 << Self::COUNT_BITS;
    /// A recorder writes the words on another core, so they are asked for this far ahead.
    pub(crate) const PREFETCH_WORDS: usize = 256;

    #[inline(always)]
    pub(crate) fn peek(&self) -> Option<RecordedRun<'a>> {
        let goes_on = self.next < self.end && self.returned.is_none();
        let (&header, rest) = self.words.get(self.next..).filter(|_| goes_on)?.split_first()?;
        let number = usize::try_from(header >> Self::COUNT_BITS).ok()?;
        Some(RecordedRun { number, values: rest.get(..header as usize % Self::MOST_WORDS)? })
    }
}

impl RecordedRun<'_> {
    #[inline(always)]
    pub fn words(self) -> usize {
        1 + self.values.len()
    }
}
