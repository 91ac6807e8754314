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
struct Entry(u64);

#[derive(Default)]
pub(super) struct Compiled {
    /// It is made for the first hot block, and is `None` if the system has refused executable memory.
    emitter: Option<Option<Emitter>>,
    /// This stands for a block without code, and leads out of compiled code.
    exit: Entry,
    /// By the block, and the words of its executions.
    entries: FxHashMap<(BlockId, usize), Entry>,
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
    pub fn is_linked(&self, number: usize) -> bool {
        self.links.get(number).is_some_and(|&entry| entry != self.exit)
    }

    /// Makes the executions with the number of `run` go to the block's code, and compiles that if need be.
    #[inline(never)]
    pub fn link(&mut self, run: RecordedRun<'_>, id: BlockId, runnable: &Runnable, executor: &Executor<'_>) {
        let Some(emitter) = self.emitter.get_or_insert_with(Emitter::new).as_mut().filter(|it| it.has_room()) else {
            return;
        };
        // Compiled code reads the values without a check.
        if run.number < MOST_NUMBERS && executor.details.blocks[id.0 as usize].values <= run.values.len() {
            self.exit = Entry(emitter.exit());
            let compile = || emitter.compile(id, run.words(), runnable, executor).unwrap_or(self.exit);
            self.links.resize(self.links.len().max(run.number + 1), self.exit);
            self.links[run.number] = *self.entries.entry((id, run.words())).or_insert_with(compile);
        }
    }

    /// Runs executions for as long as they are linked, and no excerpt is due. Adds their work to `work`.
    #[inline(always)]
    pub fn run(
        &self,
        recorded: &mut Recorded<'_>,
        work: Work,
        runnable: &mut Runnable,
        filter: &mut Filter,
        executor: &mut Executor<'_>,
    ) -> Work {
        match &self.emitter {
            Some(Some(emitter)) => {
                session::run(emitter.memory(), &self.links, recorded, work, runnable, filter, executor)
            }
            _ => work,
        }
    }
}
