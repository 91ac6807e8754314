//! The code that the firmware and its tests share.
#![no_std]

use tilewright_core::memory::{Memory, Source};
// Nothing calls these crates by name. They define the start-up code, the logger and its critical section.
use {cortex_m as _, cortex_m_rt as _, defmt_semihosting as _};

/// A frame has this many rows, and as many columns.
pub const SIDE: usize = 128;

/// Sums each column of a frame. `memory` is `Direct` in the firmware, which costs nothing, and a meter in a test.
pub fn column_sums<M: Memory>(memory: &mut M, frame: impl Source<M, u16>) -> [u32; SIDE] {
    let mut sums = [0; SIDE];
    #[allow(clippy::needless_range_loop, reason = "the two loops can then be swapped")]
    for row in 0..SIDE {
        for column in 0..SIDE {
            sums[column] += u32::from(memory.load(&frame, row * SIDE + column));
        }
    }
    sums
}

/// defmt's assertions call this after logging their message.
#[defmt::panic_handler]
fn fail() -> ! {
    semihosting::process::exit(1)
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    defmt::panic!("{}", defmt::Display2Format(info))
}
