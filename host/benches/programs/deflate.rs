//! Compresses generated text with the `miniz_oxide` crate, and expands it again.

fn main() {
    let (mut key, mut text) = (1_u64, Vec::new());
    while text.len() < 6_000_000 {
        key = key.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        // Squaring makes some words far commoner than others, as in a real language.
        let mut word = ((key >> 52).pow(2) >> 12).wrapping_mul(0x9e37_79b9) + 1;
        while word > 0 {
            text.push(b'a' + (word % 26) as u8);
            word /= 90;
        }
        text.push(b' ');
    }
    let compressed = miniz_oxide::deflate::compress_to_vec(&text, 6);
    assert_eq!(miniz_oxide::inflate::decompress_to_vec(&compressed).ok(), Some(text));
    println!("{}", compressed.len());
}
