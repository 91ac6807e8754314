//! Counts random keys in a hash map, with a hasher that is the same on every run.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, DefaultHasher};

fn main() {
    let mut counts: HashMap<u64, u32, BuildHasherDefault<DefaultHasher>> = HashMap::default();
    let mut key = 1_u64;
    for _ in 0..5_000_000 {
        key = key.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        *counts.entry(key >> 46).or_default() += 1;
    }
    println!("{}", counts.len());
}
