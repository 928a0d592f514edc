//! Decimals as floats, for sums that need not be exact. This runs for every decimal of every file.

/// Multiplying a byte by this repeats it throughout a word.
const fn each_byte(byte: u8) -> u64 {
    u64::from_le_bytes([byte; 8])
}

/// `text` is spelled as batches spell decimals.
#[inline(always)]
pub fn approximate(text: &[u8]) -> f64 {
    short(text).unwrap_or_else(|| general(text))
}

fn general(text: &[u8]) -> f64 {
    match text {
        [b'-', unsigned @ ..] => -approximate(unsigned),
        _ => str::from_utf8(text).ok().and_then(|text| text.parse().ok()).unwrap_or_default(),
    }
}

/// Reads 4 to 8 bytes of digits and a point as one word. A loop over them would take thrice as long, since the
/// processor cannot guess where it ends.
#[inline(always)]
fn short(text: &[u8]) -> Option<f64> {
    // Indexed by the point's offset in the word. The last entry is for a number without a point.
    const SCALES: [f64; 9] = [1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0, 1.0];
    let unused_bits = 8 * 8usize.checked_sub(text.len())?;
    let [first, last] =
        [text.first_chunk()?, text.last_chunk()?].map(|it| u32::from_le_bytes(*it) ^ 0x3030_3030);
    // Each byte holds a digit's value, with zeros before the first.
    let word = u64::from(first) << unused_bits | u64::from(last) << 32;
    let other_marks = (word + each_byte(0x80 - 10)) & each_byte(0x80);
    let point = other_marks >> 7;
    if word & (point * 0xff) != point * u64::from(b'.' ^ b'0') {
        return None;
    }
    let before_point = point.saturating_sub(1);
    let digits = (word & before_point) << 8 | word & !(before_point | (point * 0xff));
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    let number = fours as u32 * 10_000 + (fours >> 32) as u32;
    Some(f64::from(number) * SCALES[point.trailing_zeros() as usize / 8])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn it_agrees_with_the_standard_parser(text in "-?([0-9]{1,9}|[0-9]{0,6}\\.[0-9]{1,8})([eE]-?[0-9])?") {
            let expected: f64 = text.parse().unwrap();
            prop_assert!((approximate(text.as_bytes()) - expected).abs() <= expected.abs() * 1e-15);
        }
    }
}
