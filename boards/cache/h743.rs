//! The Nucleo-H743ZI's part of `miss_costs`.

use tilewright_core::cache::Preset;

use crate::{Memory, SPAN};

pub const CHIP: &str = "stm32h743";
pub const PRESET: Preset = Preset::CORTEX_M7;
const AXI_SRAM: usize = 0x2400_0000;
pub const MEMORIES: &[Memory] =
    &[Memory { name: "AXISRAM", address: AXI_SRAM }, Memory { name: "FLASH", address: 0x0800_0000 }];

/// The clocks keep their reset settings. Set them here as your product does, since the costs depend on them.
pub fn prepare() {
    // The RAM has error correction, and reading what was never written would raise an error.
    for address in (AXI_SRAM..AXI_SRAM + SPAN).step_by(8) {
        // SAFETY: the firmware is linked to use only the DTCM, so nothing else is in the AXI SRAM.
        unsafe { core::ptr::with_exposed_provenance_mut::<u64>(address).write_volatile(0) };
    }
    let mut core = defmt::unwrap!(cortex_m::Peripherals::take());
    core.SCB.enable_icache();
    core.SCB.enable_dcache(&mut core.CPUID);
}
