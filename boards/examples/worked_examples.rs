//! Simulates the 4×4 matrix product and transpose of `tilewright demo`, and logs every access. Each run starts with a
//! `# tilewright sim …` line, and that command prints the same accesses on the host.
#![no_std]
#![no_main]

use defmt::{println, unwrap};
use static_cell::ConstStaticCell;
use tilewright_core::cache::Cache;
use tilewright_core::kernel::{matmul, transpose};
use tilewright_core::lab::{Event, Lab, Report, Setup};
use tilewright_core::matrix::Size;
use tilewright_core::schedule::{Shape, Tiling};

const A: [i32; 16] = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16];
const B: [i32; 16] = [1, 2, 3, 4, 0, 1, 0, 1, 2, 0, 1, 0, 1, 1, 1, 1];

/// Room for a cache of 7 lines of 2 words each, and for 48 words of memory: three 4×4 matrices.
static LAB: ConstStaticCell<Lab<i32, 7, 14, 48>> = ConstStaticCell::new(Lab::new());

tilewright_boards::entry!(main);

fn main() {
    let lab = LAB.take();

    let (setup, shape) = (Setup::new(2, 7), Shape::cube(4));
    println!("# tilewright sim matmul --shape 4x4x4 --kernel untiled --line-words 2 --frames 7 --events");
    summarise(unwrap!(lab.matmul(setup, &matmul::untiled(), shape, &A, &B, log)));
    println!("# tilewright sim matmul --shape 4x4x4 --kernel tiled --tile 2 --line-words 2 --frames 7 --events");
    summarise(unwrap!(lab.matmul(setup, &matmul::tiled(Tiling::cubes(2)), shape, &A, &B, log)));

    let (setup, size) = (Setup::new(2, 4), Size::new(4, 4));
    println!("# tilewright sim transpose --shape 4x4 --kernel row_major --line-words 2 --frames 4 --events");
    summarise(unwrap!(lab.transpose(setup, &transpose::row_major(), size, &A, log)));
    println!("# tilewright sim transpose --shape 4x4 --kernel recursive --line-words 2 --frames 4 --events");
    summarise(unwrap!(lab.transpose(setup, &transpose::recursive(1), size, &A, log)));
}

fn log(event: Event, _: &Cache<i32>) {
    if let Event::Access(access) = event {
        println!("{}", access);
    }
}

fn summarise(report: Report<i32>) {
    let mut result = [0; 16];
    result.iter_mut().zip(report.values()).for_each(|(entry, value)| *entry = value);
    println!("# result {}", result);
    println!("# {} transfers: {}", report.counters.transfers(), report.counters);
}
