//! Runs the executions that a recorder has written, and hands the hot ones to their compiled code.

use tilewright_gemm::internals::prefetch_to_l1;

use super::blocks::{DefinedBlock, Ending, Runnable};
use super::compiled::Compiled;
use super::execute::{Executor, run_in_batch, run_through_filter, undefined};
use super::filter::Filter;
use crate::attribute::Work;
use crate::stream::{BlockId, Recorded, RecordedRun};
use crate::study::Error;

/// A block is compiled after this many runs, so that code which seldom runs costs neither time nor memory for that.
const HOT_RUNS: u64 = 128;

/// Moves past the next execution, and notes if that is the return which the source waits for.
#[inline(always)]
fn pass(recorded: &mut Recorded<'_>, block: &DefinedBlock, run: RecordedRun<'_>) {
    if block.ending == Ending::Return && block.stack_pointer(run.values) >= recorded.stop_at_return {
        recorded.returned = Some(recorded.next);
    }
    recorded.next += run.words();
}

#[inline(never)]
pub(super) fn run_filtered(
    recorded: &mut Recorded<'_>,
    block_of: &dyn Fn(usize) -> Option<BlockId>,
    runnable: &mut Runnable,
    filter: &mut Filter,
    compiled: &mut Compiled,
    executor: &mut Executor<'_>,
) -> Result<(), Error> {
    let (mut work, mut result) = (Work::NONE, Ok(()));
    compiled.use_numbering(recorded.numbering);
    while let Some(mut run) = recorded.peek() {
        let entry = match recorded.next_block {
            Some(id) => compiled.entry_of_block(id, run),
            None => compiled.entry_of_number(run.number),
        };
        if let Some(entry) = entry {
            work = compiled.run(entry, recorded, work, runnable, filter, executor);
            // Compiled code stops only after the awaited return, or at an execution that it can't run.
            let Some(next) = recorded.peek() else { break };
            run = next;
        }
        let given = recorded.next_block.take();
        let Some(id) = given.or_else(|| block_of(run.number)) else { break };
        let Some(block) = runnable.blocks.get(id.0 as usize) else {
            result = Err(undefined());
            break;
        };
        pass(recorded, block, run);
        prefetch_to_l1(recorded.words.as_ptr().wrapping_add(recorded.next + Recorded::PREFETCH_WORDS).cast::<u8>());
        if executor.stages.excerpts.pass(run.words()) {
            executor.stages.add_work(std::mem::take(&mut work));
            executor.offer_to_excerpts(id, run.values);
        }
        if executor.details.runs[id.0 as usize].iter().sum::<u64>() >= HOT_RUNS {
            let entry = compiled.compile(id, run, runnable, executor);
            // The source must be asked again about a number at which it has stopped.
            entry.filter(|_| given.is_none()).into_iter().for_each(|entry| compiled.link(run.number, entry));
        }
        run_through_filter(id, run.values, &mut work, runnable, filter, executor);
    }
    executor.stages.add_partial_work(work);
    result
}

pub(super) fn run_in_batches(
    recorded: &mut Recorded<'_>,
    block_of: &dyn Fn(usize) -> Option<BlockId>,
    runnable: &Runnable,
    executor: &mut Executor<'_>,
) -> Result<(), Error> {
    while let Some(run) = recorded.peek()
        && let Some(id) = recorded.next_block.take().or_else(|| block_of(run.number))
    {
        pass(recorded, runnable.blocks.get(id.0 as usize).ok_or_else(undefined)?, run);
        run_in_batch(id, run.values, runnable, executor)?;
    }
    Ok(())
}
