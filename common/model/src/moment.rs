//! Dates and times as batches count them, and as text.

use std::io::Write;

use chrono::{Datelike, NaiveDate};

use crate::types::ColumnType;

pub const SECOND: i64 = 1_000_000;
pub const DAY: i64 = 86_400 * SECOND;
/// From 0001-01-01, which is day 1, to 1970-01-01.
const EPOCH_DAY: i64 = 719_163;

/// Days since 1970-01-01, if there is such a date.
#[inline(always)]
pub fn days(year: i32, month: u32, day: u32) -> Option<i64> {
    Some(i64::from(NaiveDate::from_ymd_opt(year, month, day)?.num_days_from_ce()) - EPOCH_DAY)
}

/// The date of a day that every Destination can hold: from the year 1 to about 262,000.
pub fn date(days: i64) -> Option<NaiveDate> {
    let day = i32::try_from(days.checked_add(EPOCH_DAY)?).ok()?;
    // Day 0 is let in, because an offset can move the first hours of the year 1 there.
    NaiveDate::from_num_days_from_ce_opt(day).filter(|_| day >= 0)
}

/// Appends a value of a fixed-width type, spelled as PostgreSQL casts it to text.
pub fn spell(kind: ColumnType, value: i64, out: &mut Vec<u8>) {
    // Writing to a vector cannot fail.
    let _ = match kind {
        ColumnType::Boolean => write!(out, "{}", value != 0),
        ColumnType::Float => spell_float(f64::from_bits(value.cast_unsigned()), out),
        ColumnType::Date => spell_date(value, out),
        ColumnType::Time => spell_time(value, out),
        ColumnType::Timestamp | ColumnType::TimestampTz => {
            spell(ColumnType::Date, value.div_euclid(DAY), out);
            out.push(b' ');
            spell(ColumnType::Time, value.rem_euclid(DAY), out);
            out.write_all(if kind == ColumnType::TimestampTz { b"+00" } else { b"" })
        }
        _ => write!(out, "{value}"),
    };
}

fn spell_float(value: f64, out: &mut Vec<u8>) -> std::io::Result<()> {
    match value {
        f64::INFINITY => write!(out, "Infinity"),
        f64::NEG_INFINITY => write!(out, "-Infinity"),
        _ if value == 0.0 || value.is_nan() || (1e-4..1e15).contains(&value.abs()) => write!(out, "{value}"),
        _ => {
            let text = format!("{value:e}");
            let (digits, power) = text.split_once('e').unwrap_or_default();
            write!(out, "{digits}e{:+03}", power.parse::<i32>().unwrap_or_default())
        }
    }
}

fn spell_date(days: i64, out: &mut Vec<u8>) -> std::io::Result<()> {
    let date = date(days).unwrap_or_default();
    write!(out, "{:04}-{:02}-{:02}", date.year(), date.month(), date.day())
}

fn spell_time(micros: i64, out: &mut Vec<u8>) -> std::io::Result<()> {
    let (seconds, fraction) = (micros / SECOND, micros % SECOND);
    write!(out, "{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)?;
    if fraction > 0 {
        write!(out, ".{}", format!("{fraction:06}").trim_end_matches('0'))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_spelled_as_postgres_casts_them() {
        let float = |value: f64| value.to_bits().cast_signed();
        for (kind, value, text) in [
            (ColumnType::Date, days(1969, 12, 31).unwrap(), "1969-12-31"),
            (ColumnType::Timestamp, -1, "1969-12-31 23:59:59.999999"),
            (ColumnType::TimestampTz, DAY + SECOND / 2, "1970-01-02 00:00:00.5+00"),
            (ColumnType::Float, float(1.5e-7), "1.5e-07"),
            (ColumnType::Float, float(1e15), "1e+15"),
            (ColumnType::Float, float(2.0), "2"),
        ] {
            let mut out = Vec::new();
            spell(kind, value, &mut out);
            assert_eq!(str::from_utf8(&out), Ok(text));
        }
    }
}
