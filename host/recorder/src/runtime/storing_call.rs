//! Follows a call such as `posix_memalign`, which gives its result through memory and not in a register.

use super::process::with_process;
use super::program_memory;
use super::thread::Thread;
use crate::channel::Message;
use crate::decode::Gpr;
use crate::event::Frame;
use crate::program::Size;

/// The arguments of the call that is open.
#[derive(Clone, Copy, Default)]
pub(super) struct StoringCall {
    place: u64,
    bytes: u64,
}

impl Thread {
    /// Notes the call at whose start the thread stands, and sees to it that its return leaves the cache too.
    pub fn start_storing_call(&mut self) {
        let context = self.context;
        context.storing_call.set(context.get(Gpr::RSP));
        let Ok(return_address) = program_memory::read::<u64>(context.get(Gpr::RSP)) else { return };
        let size = with_process(|process| {
            if process.translator.storing_returns.insert(return_address) {
                process.translator.cache.discard(return_address..return_address.saturating_add(1));
            }
            process.memory.watched.at(context.pc.get()).map(|point| process.memory.watched.size(point))
        });
        if let Some(Size::Stored(argument)) = size {
            let bytes = context.get(Gpr::ARGUMENTS[usize::from(argument)]);
            self.storing_call = StoringCall { place: context.get(Gpr::RDI), bytes };
        }
    }

    pub fn finish_storing_call(&self) {
        let (context, StoringCall { place, bytes }) = (self.context, self.storing_call);
        let call = Frame { stack_pointer: context.storing_call.take(), return_address: context.pc.get() };
        if context.get(Gpr::RAX) as i32 == 0
            && let Ok(block) = program_memory::read(place)
        {
            self.slot.send_unordered(&Message::Stored { block, bytes, call });
        }
    }
}
