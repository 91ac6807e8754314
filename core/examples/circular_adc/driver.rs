//! An ADC whose DMA fills one buffer round and round, and interrupts after each half.

use tilewright_core::driver::{DataCache, DmaBuffer};

/// Each half is whole cache lines, so invalidating one leaves the other alone.
pub type Halves = [DmaBuffer<u16, 32>; 2];

pub trait Stream {
    /// Starts the DMA stream in circular mode.
    fn start(&mut self, address: u32, samples: usize);
}

pub struct Adc {
    cache: DataCache,
    halves: &'static mut Halves,
    next: usize,
}

impl Adc {
    pub fn start(stream: &mut impl Stream, mut cache: DataCache, halves: &'static mut Halves) -> Self {
        cache.clean_invalidate_dcache_by_ref(halves);
        stream.start(halves[0].as_ptr() as u32, size_of::<Halves>() / size_of::<u16>());
        Self { cache, halves, next: 0 }
    }

    /// Handles the interrupt after either half, and returns the mean of that half's samples.
    pub fn on_interrupt(&mut self) -> u16 {
        let half = &mut self.halves[self.next];
        self.next ^= 1;
        self.cache.invalidate_buffer(half);
        half.read(.., |samples| {
            (samples.iter().map(|&sample| u32::from(sample)).sum::<u32>() / samples.len() as u32) as u16
        })
    }
}
