//! ChampSim's `input_instr`: a little-endian record for each instruction, with addresses but no sizes.
//!
//! | bytes | field |
//! | --- | --- |
//! | 0 to 7 | the instruction's address |
//! | 8, 9 | whether it is a branch, and whether that is taken |
//! | 10 to 15 | register numbers |
//! | 16 to 31 | two addresses that are stored to, or zeros |
//! | 32 to 63 | four addresses that are loaded from, or zeros |

use super::{Kind, Record};

pub const INSTRUCTION_BYTES: usize = 64;

/// Adds an instruction's fetch, loads and stores. Returns false, and adds nothing, if these bytes are no instruction.
#[inline]
pub fn parse(instruction: &[u8; INSTRUCTION_BYTES], records: &mut Vec<Record>) -> bool {
    if instruction[8] > 1 || instruction[9] > 1 {
        return false;
    }
    let words = instruction.as_chunks::<8>().0;
    let record = |kind, word: &[u8; 8]| Record { kind, address: u64::from_le_bytes(*word), size: 1 };
    records.push(record(Kind::Fetch, &words[0]));
    for (kind, operands) in [(Kind::Load, &words[4..]), (Kind::Store, &words[2..4])] {
        records.extend(operands.iter().map(|word| record(kind, word)).filter(|record| record.address != 0));
    }
    true
}
