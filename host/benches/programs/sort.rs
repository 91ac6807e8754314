//! Sorts random numbers.

fn main() {
    let mut key = 1_u64;
    let mut next = || {
        key = key.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        key >> 20
    };
    let mut keys: Vec<u64> = (0..3_000_000).map(|_| next()).collect();
    keys.sort_unstable();
    println!("{}", keys[keys.len() / 2]);
}
