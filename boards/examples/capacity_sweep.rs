//! Simulates a 16×16×16 matrix product with three kernels on caches of increasing size, and logs as CSV how many
//! lines each kernel transfers between the cache and memory.
#![no_std]
#![no_main]

use defmt::{println, unwrap};
use static_cell::ConstStaticCell;
use tilewright_core::kernel::matmul::{self, Matmul};
use tilewright_core::lab::{Lab, Setup};
use tilewright_core::schedule::{Shape, Tiling};

const SIDE: usize = 16;
const LINE_WORDS: usize = 4;
const MOST_FRAMES: usize = 128;

type SweepLab = Lab<i32, MOST_FRAMES, { MOST_FRAMES * LINE_WORDS }, { 3 * SIDE * SIDE }>;
static LAB: ConstStaticCell<SweepLab> = ConstStaticCell::new(Lab::new());

tilewright_boards::entry!(main);

fn main() {
    let lab = LAB.take();
    println!("frames,untiled,tiled,recursive");
    for frames in [2, 4, 8, 12, 16, 24, 32, 48, 64, 96, MOST_FRAMES] {
        let untiled = transfers(lab, frames, &matmul::untiled());
        let tiled = transfers(lab, frames, &matmul::tiled(Tiling::cubes(8)));
        let recursive = transfers(lab, frames, &matmul::recursive(2));
        println!("{},{},{},{}", frames, untiled, tiled, recursive);
    }
}

fn transfers(lab: &mut SweepLab, frames: usize, kernel: &impl Matmul) -> u64 {
    // The number of transfers doesn't depend on the values in the matrices.
    let ones = &[1; SIDE * SIDE];
    unwrap!(lab.matmul(Setup::new(LINE_WORDS, frames), kernel, Shape::cube(SIDE), ones, ones, ())).counters.transfers()
}
