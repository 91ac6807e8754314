//! Tests a circular ADC driver against a hostile cache: `cargo run -p tilewright-core --example circular_adc`.

mod device;
mod driver;

use tilewright_core::kit::{DriverTest, KitError};

fn main() -> Result<(), KitError> {
    let halves: &mut driver::Halves = Box::leak(Box::default());
    let report = DriverTest::new().with_adversary(1).place("samples", halves).run(|test| {
        println!("The means are {:?}.", device::sample(test, halves)?);
        Ok(())
    })?;
    println!("{report}");
    Ok(())
}
