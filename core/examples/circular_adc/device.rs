//! Plays the ADC and its DMA stream.

use tilewright_core::driver::DataCache;
use tilewright_core::kit::{DmaWrite, Extent, KitError, RunningTest};

use super::driver::{Adc, Halves, Stream};

/// Both halves, each with the transfer that will fill it.
type Transfers<'t> = [(Extent, DmaWrite<'t>); 2];

struct MockStream<'t> {
    test: RunningTest<'t>,
    started: Result<Transfers<'t>, KitError>,
}

impl Stream for MockStream<'_> {
    #[track_caller]
    fn start(&mut self, address: u32, samples: usize) {
        let (dma, half_bytes) = (self.test.dma(), samples * size_of::<u16>() / 2);
        let Ok(whole) = self.test.locate(address, 2 * half_bytes) else { return };
        let [first, second] = [whole.take(half_bytes), whole.skip(half_bytes)];
        let begun = [dma.begin_write(first), dma.begin_write(second)];
        if let [Ok(fills_first), Ok(fills_second)] = begun {
            self.started = Ok([(first, fills_first), (second, fills_second)]);
        }
    }
}

/// Samples the levels 100, 200, 300 and 400 for half a buffer each, and returns the means that the driver finds.
pub fn sample(test: RunningTest<'_>, halves: &'static mut Halves) -> Result<[u16; 4], KitError> {
    let mut stream = MockStream { test, started: Err(KitError::UnknownAddress(halves.as_ptr() as u32)) };
    let mut adc = Adc::start(&mut stream, DataCache::new(), halves);
    let (mut transfers, mut means) = (stream.started?, [0; 4]);
    for (round, mean) in means.iter_mut().enumerate() {
        let (half, transfer) = &mut transfers[round % 2];
        transfer.write(&[100 * (round as u16 + 1); 32])?;
        *mean = adc.on_interrupt();
        // The stream comes back to this half once the handler has returned.
        *transfer = test.dma().begin_write(*half)?;
    }
    Ok(means)
}
