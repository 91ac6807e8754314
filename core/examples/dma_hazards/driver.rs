//! A packet driver that runs unchanged on a chip and on the model, and that can be told to make one mistake.

use tilewright_core::kit::{CacheMaintenance, Extent, Locate};
use tilewright_core::memory::{Memory, Target};

/// A peripheral with its own DMA.
pub trait Peripheral {
    /// Starts to send what a descriptor names. That is two words: an address and a length.
    fn start_send(&mut self, descriptor: Extent);
    /// Starts to receive one packet.
    fn start_receive(&mut self, buffer: Extent);
    /// Waits for the transfer to end, and returns the number of bytes that it moved.
    fn wait(&mut self) -> usize;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mistake {
    PayloadNotCleaned,
    DescriptorNotCleaned,
    CleansInsteadOfInvalidating,
    /// A mistake of whoever lays the buffers out.
    CounterSharesALine,
    InvalidatesWholeCache,
    InvalidatesOnlyAfter,
    InvalidatesOnlyBefore,
}

/// The driver's memory, as buffers of bytes `B` and of words `W`.
pub struct Buffers<B, W> {
    pub descriptor: W,
    pub tx: B,
    pub rx: B,
    /// Its first word counts the receptions that were started.
    pub counter: W,
}

pub struct Driver<M, C, P, B, W> {
    memory: M,
    cache: C,
    peripheral: P,
    buffers: Buffers<B, W>,
    mistake: Option<Mistake>,
}

impl<M, C, P, B, W> Driver<M, C, P, B, W>
where
    M: Memory,
    C: CacheMaintenance,
    P: Peripheral,
    B: Target<M, u8> + Locate,
    W: Target<M, u32> + Locate,
{
    /// # Safety
    /// On a chip, `rx` must have its cache lines to itself and `mistake` must be `None`. On the model, anything is
    /// safe.
    pub unsafe fn new(memory: M, cache: C, peripheral: P, buffers: Buffers<B, W>, mistake: Option<Mistake>) -> Self {
        Self { memory, cache, peripheral, buffers, mistake }
    }

    pub fn send(&mut self, packet: &[u8]) {
        let Buffers { descriptor, tx, .. } = &mut self.buffers;
        for (i, &byte) in packet.iter().enumerate() {
            self.memory.store(tx, i, byte);
        }
        let payload = tx.extent().take(packet.len());
        self.memory.store(descriptor, 0, payload.address as u32);
        self.memory.store(descriptor, 1, payload.bytes as u32);

        if self.mistake != Some(Mistake::PayloadNotCleaned) {
            self.cache.clean(payload);
        }
        if self.mistake != Some(Mistake::DescriptorNotCleaned) {
            self.cache.clean(descriptor.extent());
        }
        self.peripheral.start_send(descriptor.extent());
        self.peripheral.wait();
    }

    /// Returns the length of the packet.
    pub fn receive(&mut self, packet: &mut [u8]) -> usize {
        let started = self.receptions();
        let Buffers { rx, counter, .. } = &mut self.buffers;
        self.memory.store(counter, 0, started + 1);
        // Wiping the last packet leaves the buffer dirty.
        for i in 0..rx.cols() {
            self.memory.store(rx, i, 0);
        }

        // Before the transfer, drop the dirty lines, because their eviction would overwrite the packet.
        match self.mistake {
            Some(Mistake::InvalidatesOnlyAfter) => {}
            Some(Mistake::CleansInsteadOfInvalidating) => self.cache.clean(rx.extent()),
            // SAFETY: by the contract of `new`, only a model gets here.
            Some(Mistake::InvalidatesWholeCache) => unsafe { self.cache.invalidate_all() },
            // SAFETY: by the contract of `new`, these lines hold only `rx`, and any byte is valid there.
            _ => unsafe { self.cache.invalidate(rx.extent()) },
        }
        self.peripheral.start_receive(rx.extent_mut());
        let len = self.peripheral.wait().min(packet.len());

        // After the transfer, invalidate again, because the core may have filled lines speculatively in the meantime.
        if !matches!(self.mistake, Some(Mistake::InvalidatesOnlyBefore | Mistake::CleansInsteadOfInvalidating)) {
            // SAFETY: as above.
            unsafe { self.cache.invalidate(rx.extent().take(len)) }
        }
        for (i, byte) in packet[..len].iter_mut().enumerate() {
            *byte = self.memory.load(rx, i);
        }
        len
    }

    pub fn receptions(&mut self) -> u32 {
        self.memory.load(&self.buffers.counter, 0)
    }
}
