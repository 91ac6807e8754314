// Cure: tile. Each number's small divisors are summed, with one pass over all the numbers for each divisor.
const NUMBERS: usize = 6 << 20;
const PART: usize = if cfg!(fixed) { 1 << 16 } else { NUMBERS };

fn main() {
    let mut sums = vec![1_u32; NUMBERS];
    for start in (0..NUMBERS).step_by(PART) {
        for divisor in 20..400 {
            let mut multiple = start.next_multiple_of(divisor);
            while multiple < start + PART {
                sums[multiple] += divisor as u32; // HOT
                multiple += divisor;
            }
        }
    }
    println!("{}", sums[5040]);
}
