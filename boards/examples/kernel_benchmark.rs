//! Measures the microcontroller kernels on square matrices, and logs their cost as CSV: in cycles on a real board, and
//! in instructions on QEMU.
#![no_std]
#![no_main]

use core::hint::black_box;

use defmt::{println, unwrap};
use tilewright_boards::{RAM_BYTES, counter};
use tilewright_core::matrix::{MatMut, MatRef, OperandMut};
use tilewright_core::{ShapeError, dsp};

const LARGEST: usize = if RAM_BYTES >= 64 * 1024 { 64 } else { 32 };

tilewright_boards::entry!(main);

fn main() {
    println!("kernel,n,{=str}", counter::UNIT);
    benchmark("f32", |step| f32::from(step) / 77.0, dsp::matmul_f32);
    benchmark("Q31", |step| i32::from(step) << 20, dsp::matmul_q31);
    benchmark("Q15", |step| i16::from(step) << 4, dsp::matmul_q15);
    benchmark("transpose", f32::from, |a, _, b| dsp::transpose(a, b));
}

#[inline(never)]
fn benchmark<T: Copy>(
    name: &str,
    entry: impl Fn(i8) -> T,
    kernel: impl Fn(MatRef<T>, MatRef<T>, MatMut<T>) -> Result<(), ShapeError>,
) {
    let [a, b, c] = &mut [[entry(0); LARGEST * LARGEST]; 3];
    for (index, slot) in a.iter_mut().chain(b.iter_mut()).enumerate() {
        *slot = entry((index * 37) as i8);
    }
    for n in [8, 16, 32, 64].into_iter().filter(|&n| n <= LARGEST) {
        let (a, b) = (unwrap!(MatRef::row_major(&a[..], n, n)), unwrap!(MatRef::row_major(&b[..], n, n)));
        let mut c = unwrap!(MatMut::row_major(&mut c[..], n, n));
        match counter::measure(|| unwrap!(kernel(a, b, black_box(&mut c).view_mut()))) {
            Some(cost) => println!("{=str},{},{}", name, n, cost),
            None => println!("{=str},{},too long for the counter", name, n),
        }
    }
}
