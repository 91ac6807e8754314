//! An Ethernet descriptor ring, as it would be shipped.
use embedded_dma::ReadBuffer;
use tilewright_core::driver::{DataCache, DmaBuffer, Ordering, VolatileCell, fence};

pub const MTU: usize = 1536;
const OWN: u32 = 1 << 31;
const FD_LD: u32 = 3 << 28;
const BUF1V: u32 = 1 << 24;

#[derive(Default)]
#[repr(C, align(32))]
pub struct Desc {
    addr: VolatileCell<u32>,
    _addr2: VolatileCell<u32>,
    len: VolatileCell<u32>,
    status: VolatileCell<u32>,
}
#[repr(C, align(32))]
pub struct Packet(pub DmaBuffer<u8, MTU>);

pub trait Regs {
    fn rx_tail(&mut self, address: u32);
    fn tx_tail(&mut self, address: u32);
}

pub struct Eth<R, B, const N: usize> {
    regs: R,
    scb: DataCache,
    rx_desc: &'static mut [Desc; N],
    rx_buf: &'static mut [Packet; N],
    tx_desc: &'static mut [Desc; N],
    in_flight: [Option<B>; N],
    rx: usize,
    tx: usize,
}

impl<R: Regs, B: ReadBuffer<Word = u8>, const N: usize> Eth<R, B, N> {
    pub fn new(
        regs: R,
        scb: DataCache,
        rx_desc: &'static mut [Desc; N],
        rx_buf: &'static mut [Packet; N],
        tx_desc: &'static mut [Desc; N],
    ) -> Self {
        let mut eth = Self { regs, scb, rx_desc, rx_buf, tx_desc, in_flight: [const { None }; N], rx: 0, tx: 0 };
        (0..N).for_each(|i| eth.arm(i));
        eth
    }

    fn arm(&mut self, i: usize) {
        self.scb.clean_invalidate_dcache_by_address(self.rx_buf[i].0.as_ptr() as usize, MTU);
        let d = &self.rx_desc[i];
        d.addr.set(self.rx_buf[i].0.as_ptr() as u32);
        fence(Ordering::Release);
        d.status.set(OWN | BUF1V);
        self.scb.clean_dcache_by_ref(d);
        self.regs.rx_tail(d as *const _ as u32);
    }

    /// smoltcp's `RxToken::consume`.
    pub fn receive<T>(&mut self, f: impl FnOnce(&[u8]) -> T) -> Option<T> {
        let i = self.rx;
        // SAFETY: a descriptor is one whole line of plain words.
        unsafe { self.scb.invalidate_dcache_by_ref(&mut self.rx_desc[i]) };
        let status = self.rx_desc[i].status.get();
        if status & OWN != 0 {
            return None;
        }
        fence(Ordering::Acquire);
        let len = (status & 0x7fff) as usize;
        self.scb.invalidate_buffer(&mut self.rx_buf[i].0);
        let result = self.rx_buf[i].0.read(..len, f);
        self.arm(i);
        self.rx = (i + 1) % N;
        Some(result)
    }

    /// Zero-copy: keeps the buffer until the DMA is done with it.
    pub fn send(&mut self, buffer: B) -> Result<Option<B>, B> {
        let i = self.tx;
        // SAFETY: a descriptor is one whole line of plain words.
        unsafe { self.scb.invalidate_dcache_by_ref(&mut self.tx_desc[i]) };
        let d = &self.tx_desc[i];
        if d.status.get() & OWN != 0 {
            return Err(buffer);
        }
        // SAFETY: `in_flight` keeps the buffer until the device is done with it.
        let (ptr, len) = unsafe { buffer.read_buffer() };
        self.scb.clean_dcache_by_address(ptr as usize, len);
        d.addr.set(ptr as u32);
        d.len.set(len as u32);
        fence(Ordering::Release);
        d.status.set(OWN | FD_LD | len as u32);
        self.scb.clean_dcache_by_ref(d);
        self.regs.tx_tail(d as *const _ as u32);
        self.tx = (i + 1) % N;
        Ok(self.in_flight[i].replace(buffer))
    }
}
