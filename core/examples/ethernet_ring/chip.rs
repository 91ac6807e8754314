//! The memory of an STM32H743, as its Ethernet controller sees it (RM0433, section 2.1).

use tilewright_core::cache::{Caching, MemoryRegion};

/// The MPU is taken to make SRAM3 uncached. The costs play no part in a test of DMA.
pub const REGIONS: &[MemoryRegion] = &[
    MemoryRegion::new("DTCM", 0x2000_0000, 128 << 10, Caching::TightlyCoupled, 0).without_dma(),
    MemoryRegion::new("AXI SRAM", 0x2400_0000, 512 << 10, Caching::WriteBack, 0),
    MemoryRegion::new("SRAM3", 0x3004_0000, 32 << 10, Caching::Uncached, 0),
];
