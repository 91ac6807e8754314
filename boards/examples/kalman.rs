//! Follows a thrown ball from noisy positions, and checks that the filter finds gravity.
#![no_std]
#![no_main]

#[path = "kalman/filter.rs"]
mod filter;

use defmt::{assert, println, unwrap};
use filter::{Estimate, Model};
use tilewright_boards::counter;

const SECONDS: f32 = 0.1;
const VELOCITY: [f32; 3] = [12.0, -3.0, 25.0];
const GRAVITY: [f32; 3] = [0.0, 0.0, -9.81];

tilewright_boards::entry!(main);

fn main() {
    let (model, mut estimate) = (Model::constant_acceleration(SECONDS, 1e-6, 0.01), Estimate::unknown());
    let (mut random, mut cost) = (1_u32, None);
    for step in 1..=50_u8 {
        let time = f32::from(step) * SECONDS;
        let measurement = core::array::from_fn(|axis| {
            random = random.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            let noise = 0.17 * random as i32 as f32 / i32::MAX as f32;
            VELOCITY[axis] * time + GRAVITY[axis] * time * time / 2.0 + noise
        });
        cost = counter::measure(|| unwrap!(estimate.step(&model, &measurement)));
    }
    let acceleration = &estimate.state[6..];
    println!("The acceleration is {}. A step took {} {=str}.", acceleration, cost.unwrap_or(0), counter::UNIT);
    assert!(acceleration.iter().zip(GRAVITY).all(|(found, expected)| (found - expected).abs() < 0.05));
    println!("The filter has found gravity.");
}
