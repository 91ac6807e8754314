//! Compiles hot blocks to x86-64 code that does what [`run_through_filter`](super::execute::run_through_filter) does.
//!
//! That function finds out at each execution what a block is made of, with branches that the host often mispredicts. A block's
//! code has all that built in, and settles a hit in ten instructions. For a miss, and for an unusual call or return, it calls
//! the same Rust code.
//!
//! `emit` and `calls` write the code, `memory` holds it, and `session` enters it and serves its calls.

mod calls;
mod emit;
#[allow(unsafe_code)]
mod memory;
mod registers;
#[allow(unsafe_code)]
mod session;

use rustc_hash::FxHashMap;

use self::emit::Emitter;
use self::session::Code;
use super::blocks::Runnable;
use super::execute::Executor;
use super::filter::Filter;
use crate::attribute::Work;
use crate::stream::{BlockId, Recorded, RecordedRun};

/// The links of processes that have ended are dropped, with all the others, when there are this many numberings.
const MOST_NUMBERINGS: usize = 32;
/// A source's higher numbers are never linked.
const MOST_NUMBERS: usize = 1 << 25;

/// Where a block's code starts.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct Entry(u64);

#[derive(Default)]
pub(super) struct Compiled {
    /// It is made for the first hot block, and is `None` if the system has refused executable memory.
    emitter: Option<Option<Emitter>>,
    /// This stands for a block without code, and leads out of compiled code.
    exit: Entry,
    /// By the block, and the words of its executions.
    entries: FxHashMap<(BlockId, usize), Option<Entry>>,
    numbering: u64,
    /// The entry for each number of the current numbering, and those of the others.
    links: Vec<Entry>,
    other_links: FxHashMap<u64, Vec<Entry>>,
}

impl Compiled {
    #[inline(always)]
    pub fn use_numbering(&mut self, numbering: u64) {
        if numbering != self.numbering {
            self.change_numbering(numbering);
        }
    }

    #[inline(never)]
    fn change_numbering(&mut self, numbering: u64) {
        let links = self.other_links.remove(&numbering).unwrap_or_default();
        if self.other_links.len() == MOST_NUMBERINGS {
            self.other_links.clear();
        }
        let earlier = std::mem::replace(&mut self.numbering, numbering);
        self.other_links.insert(earlier, std::mem::replace(&mut self.links, links));
    }

    #[inline(always)]
    pub fn entry_of_number(&self, number: usize) -> Option<Entry> {
        self.links.get(number).copied().filter(|&entry| entry != self.exit)
    }

    #[inline(always)]
    pub fn entry_of_block(&self, id: BlockId, run: RecordedRun<'_>) -> Option<Entry> {
        *self.entries.get(&(id, run.words()))?
    }

    /// The code of a block for executions like `run`. It is compiled if need be.
    #[inline(never)]
    pub fn compile(
        &mut self,
        id: BlockId,
        run: RecordedRun<'_>,
        runnable: &Runnable,
        executor: &Executor<'_>,
    ) -> Option<Entry> {
        let emitter = self.emitter.get_or_insert_with(Emitter::new).as_mut().filter(|it| it.has_room())?;
        self.exit = Entry(emitter.exit());
        // Compiled code reads the values without a check.
        let has_values = executor.details.blocks[id.0 as usize].values <= run.values.len();
        let compile = || has_values.then(|| emitter.compile(id, run.words(), runnable, executor))?;
        *self.entries.entry((id, run.words())).or_insert_with(compile)
    }

    /// Makes the executions with a number go to their block's code.
    pub fn link(&mut self, number: usize, entry: Entry) {
        if number < MOST_NUMBERS {
            self.links.resize(self.links.len().max(number + 1), self.exit);
            self.links[number] = entry;
        }
    }

    /// Runs the next execution from its entry, and then others for as long as they are linked and no excerpt is due. Adds
    /// their work to `work`.
    #[inline(always)]
    pub fn run(
        &self,
        entry: Entry,
        recorded: &mut Recorded<'_>,
        work: Work,
        runnable: &mut Runnable,
        filter: &mut Filter,
        executor: &mut Executor<'_>,
    ) -> Work {
        match &self.emitter {
            Some(Some(emitter)) => {
                let code = Code { memory: emitter.memory(), links: &self.links, entry };
                session::run(code, recorded, work, runnable, filter, executor)
            }
            _ => work,
        }
    }
}
