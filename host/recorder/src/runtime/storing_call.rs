//! Follows a call such as `posix_memalign`, which gives its result through memory and not in a register.

use super::process::with_process;
use super::program_memory;
use super::thread::Thread;
use crate::channel::Message;
use crate::decode::Gpr;
use crate::event::Frame;
use crate::program::Size;

/// The call that is open.
#[derive(Clone, Copy, Default)]
pub(super) struct StoringCall {
    function: u64,
    place: u64,
    bytes: u64,
}

impl Thread {
    /// Notes the call at whose start the thread stands, and sees to it that its return leaves the cache too.
    pub fn start_storing_call(&mut self) {
        let context = self.context;
        context.storing_call.set(context.get(Gpr::RSP));
        let Ok(return_address) = program_memory::read::<u64>(context.get(Gpr::RSP)) else { return };
        let function = context.pc.get();
        let size_register = with_process(|process| {
            if process.translator.storing_returns.insert(return_address) {
                process.translator.cache.discard(return_address..return_address.saturating_add(1));
            }
            let point = process.memory.watched.at(function)?;
            let (Size::Argument(number) | Size::Stored(number)) = process.memory.watched.size(point) else {
                return None;
            };
            point.arguments.get(usize::from(number)).copied()
        });
        let bytes = size_register.map_or(0, |register| context.get(register));
        self.storing_call = StoringCall { function, place: context.get(Gpr::RDI), bytes };
    }

    pub fn finish_storing_call(&self) {
        let (context, StoringCall { function, place, bytes }) = (self.context, self.storing_call);
        let call = Frame { stack_pointer: context.storing_call.take(), return_address: context.pc.get() };
        let word_at = |offset| program_memory::read(place.wrapping_add(offset)).ok();
        let block = with_process(|process| {
            let mut results = process.memory.watched.stored_results(function).iter();
            results.find_map(|result| result.block(context.get(Gpr::RAX), word_at))
        });
        self.slot.send_unordered(&Message::Stored { block: block.unwrap_or(0), bytes, call });
    }
}
