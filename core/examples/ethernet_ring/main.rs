//! Tests an Ethernet driver as it is shipped: `cargo run -p tilewright-core --example ethernet_ring`.
//!
//! It runs once with the descriptors where they belong, and once with them in DTCM.

mod chip;
mod device;
mod driver;

use tilewright_core::cache::MemoryMap;
use tilewright_core::kit::DriverTest;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    for region in ["AXI SRAM", "DTCM"] {
        let memory = Box::leak(Box::new(device::Memory::new()));
        let test = memory.place(DriverTest::new().with_map(MemoryMap::new(chip::REGIONS)?), region);
        let report = test.run(|test| device::echo(test, memory).map(drop))?;
        println!("With the descriptors in {region}:\n{report}\n");
    }
    Ok(())
}
