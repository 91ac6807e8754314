//! Counts the cycles that code takes on a real board. QEMU models no cycles, so there it counts instructions.

/// What [`measure`] counts on this board.
pub const UNIT: &str = if cfg!(emulated) { "instructions" } else { "cycles" };

/// Runs `work` and returns its cost in [`UNIT`]s, without the overhead of measuring.
///
/// Returns `None` if the board counts with SysTick and its 24 bits overflowed. The other counters have 32 bits, and
/// their overflow is not detected.
pub fn measure(mut work: impl FnMut()) -> Option<u32> {
    let overhead = cost(&mut || ())?;
    Some(cost(&mut work)?.saturating_sub(overhead))
}

// This is never inlined and calls `work` through a pointer. So the overhead is the same for any work, and the
// compiler cannot move part of the work outside the measured interval.
#[inline(never)]
fn cost(work: &mut dyn FnMut()) -> Option<u32> {
    let work = core::hint::black_box(work);
    let ticks = ticks_during(work)?;
    Some(match option_env!("TILEWRIGHT_QEMU_COUNTER_MHZ") {
        Some(mhz) => {
            // On QEMU every instruction advances the clock by a fixed time (see `tools/run-on-qemu`), so timer ticks
            // convert to instructions.
            const NANOSECONDS_PER_INSTRUCTION: u64 = 64;
            let ticks_per_thousand = u64::from(crate::number(mhz)) * NANOSECONDS_PER_INSTRUCTION;
            ((u64::from(ticks) * 1000 + ticks_per_thousand / 2) / ticks_per_thousand) as u32
        }
        None => ticks,
    })
}

#[cfg(counter = "dwt")]
fn ticks_during(work: &mut dyn FnMut()) -> Option<u32> {
    use cortex_m::peripheral::{DWT, Peripherals};

    // SAFETY: only this module uses the DWT (the debug unit that holds the cycle counter), and no interrupt is enabled.
    let mut core = unsafe { Peripherals::steal() };
    core.DCB.enable_trace();
    DWT::unlock();
    core.DWT.enable_cycle_counter();
    let start = DWT::cycle_count();
    work();
    Some(DWT::cycle_count().wrapping_sub(start))
}

#[cfg(counter = "systick")]
fn ticks_during(work: &mut dyn FnMut()) -> Option<u32> {
    use cortex_m::peripheral::{Peripherals, SYST, syst::SystClkSource};

    // SAFETY: only this module uses the SysTick, and no interrupt is enabled.
    let mut timer = unsafe { Peripherals::steal() }.SYST;
    timer.set_clock_source(SystClkSource::Core);
    timer.set_reload(0xff_ffff);
    timer.clear_current();
    timer.enable_counter();
    while SYST::get_current() == 0 {}
    let start = SYST::get_current();
    work();
    let end = SYST::get_current();
    (!timer.has_wrapped()).then(|| start - end)
}

/// The nRF51 has neither a cycle counter nor a SysTick, but its TIMER0 can run at the core's 16 MHz.
#[cfg(counter = "nrf51-timer")]
fn ticks_during(work: &mut dyn FnMut()) -> Option<u32> {
    const TIMER0: *mut u32 = 0x4000_8000 as _;
    const START: usize = 0x000;
    const STOP: usize = 0x004;
    const CLEAR: usize = 0x00c;
    const CAPTURE: usize = 0x040;
    const BIT_MODE: usize = 0x508;
    const PRESCALER: usize = 0x510;
    const CAPTURED: usize = 0x540;
    const THIRTY_TWO_BITS: u32 = 3;

    // SAFETY: each offset is a register of TIMER0, which only this module uses.
    let write = |offset, value| unsafe { TIMER0.byte_add(offset).write_volatile(value) };
    write(BIT_MODE, THIRTY_TWO_BITS);
    write(PRESCALER, 0);
    write(CLEAR, 1);
    write(START, 1);
    work();
    write(CAPTURE, 1);
    write(STOP, 1);
    // SAFETY: `CAPTURED` is a register of TIMER0, which only this module uses.
    Some(unsafe { TIMER0.byte_add(CAPTURED).read_volatile() })
}

/// `minstret` counts retired instructions on hardware, but with `-icount` QEMU puts the time in nanoseconds there.
#[cfg(counter = "minstret")]
fn ticks_during(work: &mut dyn FnMut()) -> Option<u32> {
    use riscv::register::minstret;

    let start = minstret::read();
    work();
    Some(minstret::read().wrapping_sub(start) as u32)
}
