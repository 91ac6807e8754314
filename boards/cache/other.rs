//! Stands in for the part of `miss_costs` that only the boards with a cache have.

use tilewright_core::cache::Preset;

use crate::Memory;

pub const CHIP: &str = "";
pub const PRESET: Preset = Preset::STM32F746;
pub const MEMORIES: &[Memory] = &[];

pub fn prepare() {
    defmt::panic!("miss_costs is only for the boards nucleo-h743zi and pico");
}
