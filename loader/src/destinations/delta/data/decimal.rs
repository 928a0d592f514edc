//! Fits exact decimals into Delta's, which have 38 digits and a fixed scale. It does no I/O.

use std::io::Write;

use blobsluice_model::decimal::Decimal;

use super::shape::{PRECISION, SCALES, Stored};

const LIMIT: i128 = 10_i128.pow(PRECISION as u32);

/// The most digits that some numbers have on each side of the point, without their outer zeros.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Digits {
    whole: i64,
    fraction: i64,
}

impl Digits {
    pub fn add(&mut self, text: &[u8]) {
        // NaN and the infinities fit no decimal.
        let (digits, point) =
            Decimal::parse(text).map_or((Vec::new(), i32::MAX.into()), |it| it.significant());
        self.whole = self.whole.max(point);
        self.fraction = self.fraction.max(digits.len() as i64 - point);
    }

    pub fn fit(self, stored: Stored) -> bool {
        match stored {
            Stored::Decimal(scale) => {
                self.fraction <= scale.into() && self.whole <= (PRECISION - scale).into()
            }
            _ => true,
        }
    }

    pub fn narrowest_type(self) -> Stored {
        let exact = u8::try_from(self.fraction).ok().filter(|scale| *scale <= PRECISION);
        let mut decimals = SCALES.into_iter().chain(exact).map(Stored::Decimal);
        decimals.find(|stored| self.fit(*stored)).unwrap_or(Stored::String)
    }
}

/// The number times ten to the `scale`, if that is a whole number of at most 38 digits.
pub fn scaled(text: &[u8], scale: u8) -> Option<i128> {
    let decimal = Decimal::parse(text)?;
    let kept = decimal.point() + i64::from(scale);
    // Most numbers are short, and need none of the slow checks below.
    if decimal.exponent == 0 && decimal.fraction.len() <= scale.into() && kept <= 18 {
        let digits = decimal.digits().fold(0, |value, digit| value * 10 + i64::from(digit));
        let value = digits * 10_i64.pow(u32::from(scale) - decimal.fraction.len() as u32);
        return Some(if decimal.negative { -value } else { value }.into());
    }
    let (mut value, mut count) = (0_i128, 0);
    for digit in decimal.digits() {
        if count < kept {
            value = value.checked_mul(10)?.checked_add(digit.into())?;
            count += 1;
        } else if digit != 0 {
            return None;
        }
    }
    if value != 0 {
        value = value.checked_mul(10_i128.checked_pow((kept - count).try_into().ok()?)?)?;
    }
    (value < LIMIT).then_some(if decimal.negative { -value } else { value })
}

/// Appends the number that [`scaled`] made, without zeros at the end of its fraction.
pub fn spell(value: i128, scale: u8, out: &mut Vec<u8>) {
    let (sign, width) = (if value < 0 { "-" } else { "" }, usize::from(scale) + 1);
    // Writing to a vector cannot fail.
    let _ = write!(out, "{sign}{:0width$}", value.unsigned_abs());
    out.insert(out.len() - usize::from(scale), b'.');
    while out.pop_if(|digit| *digit == b'0').is_some() {}
    out.pop_if(|point| *point == b'.');
}

#[cfg(test)]
mod tests {
    use super::*;

    fn type_for(numbers: &[&str]) -> Stored {
        let mut digits = Digits::default();
        numbers.iter().for_each(|number| digits.add(number.as_bytes()));
        digits.narrowest_type()
    }

    #[test]
    fn numbers_are_strings_only_past_38_digits() {
        assert_eq!(type_for(&["19.990000000", "1e30"]), Stored::Decimal(4));
        assert_eq!(type_for(&["0.1234567890123456789"]), Stored::Decimal(28));
        assert_eq!(type_for(&["0.1234567890123456789", &"9".repeat(19)]), Stored::Decimal(19));
        assert_eq!(type_for(&["0.1234567890123456789", &"9".repeat(20)]), Stored::String);
        assert_eq!(type_for(&[&"9".repeat(38)]), Stored::Decimal(0));
        assert_eq!(type_for(&["NaN"]), Stored::String);
    }

    #[test]
    fn a_number_is_scaled_exactly_or_not_at_all() {
        let through = |text: &str, scale| {
            let mut out = Vec::new();
            spell(scaled(text.as_bytes(), scale)?, scale, &mut out);
            String::from_utf8(out).ok()
        };
        for (text, scale, spelled) in [
            ("-0.0100", 4, "-0.01"),
            ("12e2", 0, "1200"),
            ("0e99", 9, "0"),
            ("1500e-7", 9, "0.00015"),
            ("100", 4, "100"),
        ] {
            assert_eq!(through(text, scale).as_deref(), Some(spelled));
        }
        for (text, scale) in [("0.00001", 4), ("1e34", 4), ("1e-50", 38), ("1e1000", 0), ("NaN", 4)] {
            assert_eq!(through(text, scale), None, "{text}");
        }
    }
}
