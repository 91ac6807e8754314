//! The firmware as it ships.
#![no_std]
#![no_main]

use core::hint::black_box;

use my_firmware::{SIDE, column_sums};
use tilewright_core::memory::Direct;

static FRAME: [u16; SIDE * SIDE] = [1; SIDE * SIDE];

/// `./profile` calls this by its name, so it must not be inlined.
#[inline(never)]
fn process_frame() -> u32 {
    column_sums(&mut Direct, black_box(&FRAME[..])).into_iter().max().unwrap_or(0)
}

#[cortex_m_rt::entry]
fn main() -> ! {
    defmt::println!("the brightest column sums to {}", process_frame());
    semihosting::process::exit(0)
}
