//! The Pico's part of `miss_costs`.

use tilewright_core::cache::Preset;

use crate::Memory;

pub const CHIP: &str = "rp2040";
pub const PRESET: Preset = Preset::RP2040;
pub const MEMORIES: &[Memory] = &[Memory { name: "FLASH", address: 0x1000_0000 }];

/// The flash's clock is a fixed fraction of the core's, so the cost in cycles doesn't depend on the clocks.
pub fn prepare() {
    const XIP_CTRL: *mut u32 = 0x1400_0000 as _;
    const ENABLE: u32 = 1;
    // SAFETY: this is the cache's control register, and turning the cache on changes only the timing.
    unsafe { XIP_CTRL.write_volatile(XIP_CTRL.read_volatile() | ENABLE) };
}
