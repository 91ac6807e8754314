//! Plays the Ethernet controller, whose descriptors are like an STM32H7's, and passes frames through the driver.

use tilewright_core::driver::{DataCache, DmaBuffer};
use tilewright_core::kit::{Direction, DriverTest, Extent, KitError, Ring, RingFormat, RunningTest};

use super::driver::{Desc, Eth, MTU, Packet, Regs};

const DESCRIPTORS: usize = 2;
const STATUS: usize = 3;

const fn format(direction: Direction, buffer: fn(&[u32]) -> Extent) -> RingFormat {
    RingFormat::new(direction, 4, buffer).owned_when(STATUS, |status| status >> 31 == 1)
}

const RECEIVE: RingFormat = format(Direction::Receive, |words| Extent::new(words[0] as usize, MTU));
const TRANSMIT: RingFormat = format(Direction::Transmit, |words| Extent::new(words[0] as usize, words[2] as usize));

/// All that the driver shares with the controller.
pub struct Memory {
    rx_desc: [Desc; DESCRIPTORS],
    rx_buf: [Packet; DESCRIPTORS],
    tx_desc: [Desc; DESCRIPTORS],
    replies: [DmaBuffer<u8, 64>; DESCRIPTORS + 1],
}

impl Memory {
    pub fn new() -> Self {
        let rx_buf = [const { Packet(DmaBuffer::new()) }; DESCRIPTORS];
        Self { rx_desc: Default::default(), rx_buf, tx_desc: Default::default(), replies: Default::default() }
    }

    /// The descriptors go into the region of the test's map that has this name, and the buffers into write-back memory.
    pub fn place<'a>(&self, test: DriverTest<'a>, descriptors: &'static str) -> DriverTest<'a> {
        let test = test.place_in(descriptors, "rx_desc", &self.rx_desc).place_in(descriptors, "tx_desc", &self.tx_desc);
        test.place("rx_buf", &self.rx_buf).place("replies", &self.replies)
    }
}

struct Controller<'t> {
    rx: Ring<'t>,
    tx: Ring<'t>,
}

impl Regs for Controller<'_> {
    #[track_caller]
    fn rx_tail(&mut self, _: u32) {
        self.rx.doorbell();
    }

    #[track_caller]
    fn tx_tail(&mut self, _: u32) {
        self.tx.doorbell();
    }
}

/// Echoes five frames, which goes round both rings twice. Returns how many came back as they were sent.
pub fn echo(test: RunningTest<'_>, memory: &'static mut Memory) -> Result<usize, KitError> {
    let Memory { rx_desc, rx_buf, tx_desc, replies: [first, second, third] } = memory;
    let (rx, tx) = (test.ring(rx_desc, RECEIVE)?, test.ring(tx_desc, TRANSMIT)?);
    let mut eth = Eth::new(Controller { rx, tx }, DataCache::new(), rx_desc, rx_buf, tx_desc);
    let (mut spare, mut intact) = ([Some(first), Some(second), Some(third)], 0);
    for number in 1..=5 {
        // The driver polls before the frame has come, as a real one mostly does.
        eth.receive(|_| ());
        rx.receive(&[number; 64], |words| words[STATUS] = 64)?;
        let Some(reply) = spare.iter_mut().find_map(Option::take) else { break };
        eth.receive(|frame| reply.write(..frame.len().min(64), |reply| reply.copy_from_slice(&frame[..reply.len()])));
        spare[0] = eth.send(reply).unwrap_or_else(Some);
        intact += usize::from(tx.transmit(&mut [0; 64], |words| words[STATUS] = 0)? == Some(&[number; 64]));
    }
    Ok(intact)
}
