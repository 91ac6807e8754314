//! Checks the cycle counter and the stack measurement on code whose cost is known.
#![no_std]
#![no_main]

#[defmt_test::tests]
mod tests {
    use core::{arch::asm, hint::black_box};
    use tilewright_boards::{counter, stack};

    #[init]
    fn init() {
        tilewright_boards::wait_for_probe();
    }

    #[test]
    fn a_loop_costs_its_instructions() {
        let spin = |iterations: u32| {
            // SAFETY: the loop changes only its own register and the flags.
            counter::measure(|| unsafe {
                #[cfg(target_arch = "arm")]
                asm!("2: subs {0}, #1", "bne 2b", inout(reg) black_box(iterations) => _);
                #[cfg(target_arch = "riscv32")]
                asm!("2: addi {0}, {0}, -1", "bnez {0}, 2b", inout(reg) black_box(iterations) => _);
            })
        };
        let extra = defmt::unwrap!(spin(101_000)) - defmt::unwrap!(spin(1_000));
        let expected = if cfg!(emulated) { 199_999..=200_001 } else { 50_000..=2_000_000 };
        defmt::assert!(expected.contains(&extra), "100,000 iterations cost {} {=str}", extra, counter::UNIT);
    }

    #[test]
    fn an_array_shows_on_the_stack() {
        let used = stack::measure(&mut || {
            black_box(&mut [1_u32; 250]);
        });
        defmt::assert!((1000..1100).contains(&used), "1,000 bytes measured as {}", used);
    }
}
