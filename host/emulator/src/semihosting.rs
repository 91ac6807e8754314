//! Arm's semihosting calls, which RISC-V shares. Firmware can print and exit, but can't reach the host's files.

use crate::records::{End, Kind};
use crate::state::{Engine, finish};

const OPEN: u64 = 0x01;
const CLOSE: u64 = 0x02;
const WRITE_CHARACTER: u64 = 0x03;
const WRITE_STRING: u64 = 0x04;
const WRITE: u64 = 0x05;
const READ: u64 = 0x06;
const IS_TERMINAL: u64 = 0x09;
const CLOCK: u64 = 0x10;
const TIME: u64 = 0x11;
const HEAP_INFO: u64 = 0x16;
const EXIT: u64 = 0x18;
const EXIT_EXTENDED: u64 = 0x20;

const APPLICATION_EXIT: u64 = 0x2_0026;
const CONSOLE: u64 = 1;
const FAILED: u64 = u32::MAX as u64;
const LONGEST_WRITE: u64 = 1 << 20;

/// Serves the call that the instruction at `pc` has made.
pub fn serve(engine: &mut Engine<'_>, pc: u64) {
    let cpu = engine.get_data().cpu;
    let [operation, parameter] = [0, 1].map(|position| engine.reg_read(cpu.argument(position)).unwrap_or(0));
    let [first, second, third] = [0, 4, 8].map(|offset| {
        let mut word = [0; 4];
        engine.mem_read(parameter + offset, &mut word).map_or(0, |()| u32::from_le_bytes(word).into())
    });
    let result = match operation {
        EXIT => finish(engine, End::Exited, (parameter != APPLICATION_EXIT).into(), pc),
        EXIT_EXTENDED => finish(engine, End::Exited, if first == APPLICATION_EXIT { second } else { 1 }, pc),
        OPEN if engine.mem_read_as_vec(first, 4).is_ok_and(|name| name == b":tt\0") => CONSOLE,
        WRITE_CHARACTER => print(engine, parameter, 1),
        WRITE_STRING => {
            let is_text = |offset: &u64| engine.mem_read_as_vec(parameter + offset, 1).is_ok_and(|byte| byte != [0]);
            let length = (0..LONGEST_WRITE).take_while(is_text).count();
            print(engine, parameter, length as u64)
        }
        WRITE => print(engine, second, third),
        // Nothing was read, which means the end of the input.
        READ => third,
        IS_TERMINAL => 1,
        CLOSE | CLOCK | TIME | HEAP_INFO => 0,
        _ => FAILED,
    };
    _ = engine.reg_write(cpu.argument(0), result);
}

/// Returns the number of bytes that were not printed.
fn print(engine: &mut Engine<'_>, address: u64, length: u64) -> u64 {
    let bytes = engine.mem_read_as_vec(address, length.min(LONGEST_WRITE) as usize).unwrap_or_default();
    engine.get_data_mut().records.push_bytes(Kind::Output, 0, &bytes);
    length - bytes.len() as u64
}
