//! Shows how to write a kernel of your own over the `Memory` trait. The same function runs first on plain slices, and
//! then in the laboratory (the core's simulated cache and memory), which counts the lines that it transfers.
#![no_std]
#![no_main]

use defmt::{println, unwrap};
use static_cell::ConstStaticCell;
use tilewright_core::lab::{Digest, Lab, LabError, Setup};
use tilewright_core::memory::{Direct, Memory, Source, Target};

/// A finite impulse response (FIR) filter.
fn filter<M: Memory>(
    memory: &mut M,
    samples: impl Source<M, i32>,
    taps: impl Source<M, i32>,
    mut output: impl Target<M, i32>,
) {
    for i in 0..output.cols() {
        let sum = (0..taps.cols()).map(|k| memory.load(&taps, k) * memory.load(&samples, i + k)).sum();
        memory.store(&mut output, i, sum);
    }
}

const TAPS: [i32; 8] = [1, 2, 4, 8, 8, 4, 2, 1];
static LAB: ConstStaticCell<Lab<i32, 8, 32, 64>> = ConstStaticCell::new(Lab::new());

fn compare() -> Result<(), LabError> {
    let samples: [i32; 23] = core::array::from_fn(|i| i as i32 % 5 - 2);
    let mut output = [0; 16];
    filter(&mut Direct, &samples[..], &TAPS[..], &mut output[..]);
    println!("output {}", output);

    let lab = LAB.take();
    for frames in [2, 4, 6, 8] {
        let mut digest = Digest::new();
        let mut run = lab.start(Setup::new(4, frames), &mut digest)?;
        let (samples, taps, mut simulated) = (run.place(&samples)?, run.place(&TAPS)?, run.reserve(output.len())?);
        filter(&mut run, &samples, &taps, &mut simulated);
        let finished = run.finish()?;
        defmt::assert_eq!(finished.words(simulated), output);
        println!("{} frames: {} transfers, digest {}", frames, finished.counters.transfers(), digest);
    }
    Ok(())
}

tilewright_boards::entry!(main);

fn main() {
    unwrap!(compare());
}
