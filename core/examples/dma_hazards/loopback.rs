//! A test of the driver on the model: a mock peripheral hands back what it was sent.

use tilewright_core::kit::{DmaModel, DmaPort, DmaRead, DmaWrite, Extent, HazardKind, KitError};

use super::driver::{Buffers, Driver, Mistake, Peripheral};

/// The cache lines that the buffers touch.
pub const LINES: usize = 6;

pub const PACKET: [u8; 40] = *b"a packet that is longer than a cacheline";

/// Each faulty driver, and the hazard that it should raise.
pub const FAULTY: [(Mistake, HazardKind); 7] = [
    (Mistake::PayloadNotCleaned, HazardKind::MissingClean),
    (Mistake::DescriptorNotCleaned, HazardKind::MissingClean),
    (Mistake::CleansInsteadOfInvalidating, HazardKind::StaleRead),
    (Mistake::CounterSharesALine, HazardKind::DirtyDiscarded),
    (Mistake::InvalidatesWholeCache, HazardKind::DirtyDiscarded),
    (Mistake::InvalidatesOnlyAfter, HazardKind::EvictionOverwrite),
    (Mistake::InvalidatesOnlyBefore, HazardKind::SpeculativeFill),
];

/// What the application sees after one packet has gone out and come back.
#[derive(Debug, PartialEq, Eq)]
pub struct Outcome {
    pub received: [u8; PACKET.len()],
    pub receptions: u32,
}

pub const INTACT: Outcome = Outcome { received: PACKET, receptions: 1 };

pub fn echo(model: &DmaModel, mistake: Option<Mistake>) -> Result<Outcome, KitError> {
    let rx_bytes = if mistake == Some(Mistake::CounterSharesALine) { 48 } else { 64 };
    let buffers = Buffers {
        descriptor: model.buffer::<u32>("descriptor", 0x3004_0000, 2)?,
        tx: model.buffer::<u8>("tx", 0x2400_0000, 48)?,
        rx: model.buffer::<u8>("rx", 0x2400_0040, rx_bytes)?,
        counter: model.buffer::<u32>("counter", 0x2400_0040 + rx_bytes, 4)?,
    };
    let peripheral = Loopback { dma: model.dma(), transfer: None, wire: [0; PACKET.len()], len: 0 };
    // SAFETY: this is a model.
    let mut driver = unsafe { Driver::new(model.cpu(), model.cpu(), peripheral, buffers, mistake) };

    let mut received = [0; PACKET.len()];
    driver.send(&PACKET);
    driver.receive(&mut received);
    Ok(Outcome { received, receptions: driver.receptions() })
}

enum Transfer<'m> {
    Sending(DmaRead<'m>),
    Receiving(DmaWrite<'m>),
}

struct Loopback<'m> {
    dma: DmaPort<'m>,
    transfer: Option<Transfer<'m>>,
    wire: [u8; PACKET.len()],
    len: usize,
}

impl Peripheral for Loopback<'_> {
    fn start_send(&mut self, descriptor: Extent) {
        let mut words = [0_u32; 2];
        self.dma.read(descriptor, &mut words).unwrap();
        let payload = Extent::new(words[0] as usize, words[1] as usize);
        // A stale descriptor may point anywhere. After such a bus error nothing is sent.
        self.transfer = self.dma.begin_read(payload).ok().map(Transfer::Sending);
    }

    fn start_receive(&mut self, buffer: Extent) {
        self.transfer = Some(Transfer::Receiving(self.dma.begin_write(buffer).unwrap()));
    }

    fn wait(&mut self) -> usize {
        match self.transfer.take() {
            Some(Transfer::Sending(mut transfer)) => {
                self.len = transfer.remaining().bytes;
                transfer.read(&mut self.wire[..self.len]).unwrap();
                transfer.end();
            }
            Some(Transfer::Receiving(mut transfer)) => {
                transfer.write(&self.wire[..self.len]).unwrap();
                transfer.end();
            }
            None => self.len = 0,
        }
        self.len
    }
}
