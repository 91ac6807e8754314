//! A small network's forward pass, with each layer's weights packed once: `cargo run --release --example network`.
//!
//! The network says which of 16 patterns a noisy image of 16 × 16 shows. Its weights are built here and need no training.
//! The first layer compares the image with each pattern and with its negative, and the second adds each pair up. So a
//! pattern is recognised even if black and white are exchanged, which no single layer could do.

use tilewright_gemm::{Activation, MatrixMut, MatrixRef, Packed};

const PIXELS: usize = 256;
const PATTERNS: usize = 16;
const BATCH: usize = 32;

/// Patterns of stripes and checks that are orthogonal to one another, with pixels of 1 and −1.
fn pixel(pattern: usize, index: usize) -> f32 {
    if (index & (pattern * 15 + 1)).count_ones().is_multiple_of(2) { 1.0 } else { -1.0 }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // As in PyTorch, the weights have a row for each output, so a layer computes x·Wᵀ + b.
    let sign = |unit: usize| if unit.is_multiple_of(2) { 1.0 } else { -1.0 };
    let first: Vec<f32> = (0..2 * PATTERNS * PIXELS)
        .map(|at| sign(at / PIXELS) * pixel(at / PIXELS / 2, at % PIXELS) / PIXELS as f32)
        .collect();
    let second: Vec<f32> =
        (0..PATTERNS * 2 * PATTERNS).map(|at| f32::from(at / (2 * PATTERNS) == at % (2 * PATTERNS) / 2)).collect();
    let hidden_layer = Packed::new(MatrixRef::row_major(&first, 2 * PATTERNS, PIXELS)?.transposed())?
        .with_bias(&[-0.1; 2 * PATTERNS])?
        .with_activation(Activation::Relu);
    let output_layer = Packed::new(MatrixRef::row_major(&second, PATTERNS, 2 * PATTERNS)?.transposed())?;

    let mut state = 1_u32;
    let mut noise = move || {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        6.0 * (state as f32 / u32::MAX as f32 - 0.5)
    };
    let (mut hidden, mut scores, mut right) = ([0.0; BATCH * 2 * PATTERNS], [0.0; BATCH * PATTERNS], 0);
    for round in 0..100 {
        let shown = |image: usize| (round + image) % PATTERNS;
        let images: Vec<f32> = (0..BATCH * PIXELS)
            .map(|at| sign(at / PIXELS) * pixel(shown(at / PIXELS), at % PIXELS) + noise())
            .collect();

        let mut hidden = MatrixMut::row_major(&mut hidden, BATCH, 2 * PATTERNS)?;
        hidden_layer.multiply(MatrixRef::row_major(&images, BATCH, PIXELS)?, hidden.reborrow())?;
        output_layer.multiply(hidden.as_ref(), MatrixMut::row_major(&mut scores, BATCH, PATTERNS)?)?;

        let is_right = |(image, scores): &(usize, &[f32])| {
            scores.iter().filter(|&&score| score >= scores[shown(*image)]).count() == 1
        };
        right += scores.chunks(PATTERNS).enumerate().filter(is_right).count();
    }
    println!("{right} of {} images were recognised.", 100 * BATCH);
    if right < 99 * BATCH { Err("that is too few".into()) } else { Ok(()) }
}

#[test]
fn it_recognises_the_images() {
    main().unwrap();
}
