//! Stands in for the compiler where the host isn't x86-64 Linux. No block is ever linked.

use crate::attribute::Work;
use crate::pipeline::blocks::Runnable;
use crate::pipeline::execute::Executor;
use crate::pipeline::filter::Filter;
use crate::stream::{BlockId, Recorded, RecordedRun};

pub(super) struct Entry;

#[derive(Default)]
pub(super) struct Compiled {}

impl Compiled {
    pub fn use_numbering(&mut self, _: u64) {}

    pub fn entry_of_number(&self, _: usize) -> Option<Entry> {
        None
    }

    pub fn entry_of_block(&self, _: BlockId, _: RecordedRun<'_>) -> Option<Entry> {
        None
    }

    pub fn compile(&mut self, _: BlockId, _: RecordedRun<'_>, _: &Runnable, _: &Executor<'_>) -> Option<Entry> {
        None
    }

    pub fn link(&mut self, _: usize, _: Entry) {}

    pub fn run(
        &self,
        _: Entry,
        _: &mut Recorded<'_>,
        work: Work,
        _: &mut Runnable,
        _: &mut Filter,
        _: &mut Executor<'_>,
    ) -> Work {
        work
    }
}
