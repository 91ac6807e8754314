//! Stands in for the compiler where the host isn't x86-64 Linux. No block is ever linked.

use crate::attribute::Work;
use crate::pipeline::blocks::Runnable;
use crate::pipeline::execute::Executor;
use crate::pipeline::filter::Filter;
use crate::stream::{BlockId, Recorded, RecordedRun};

#[derive(Default)]
pub(super) struct Compiled;

impl Compiled {
    pub fn use_numbering(&mut self, _: u64) {}

    pub fn is_linked(&self, _: usize) -> bool {
        false
    }

    pub fn link(&mut self, _: RecordedRun<'_>, _: BlockId, _: &Runnable, _: &Executor<'_>) {}

    pub fn run(
        &self,
        _: &mut Recorded<'_>,
        work: Work,
        _: &mut Runnable,
        _: &mut Filter,
        _: &mut Executor<'_>,
    ) -> Work {
        work
    }
}
