//! Reads an Arrow array one value at a time, in the encodings that batches have.

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType, TimestampMillisecondType,
    TimestampNanosecondType,
};
use arrow_array::{Array, ArrayRef, BinaryArray, Int64Array};
use arrow_schema::{DataType, TimeUnit};
use blobsluice_model::{Fault, Result};

use super::decimal;
use crate::sql::Cell;

pub enum Values {
    Nulls,
    Fixed(Int64Array),
    Bytes(BinaryArray),
}

impl Values {
    /// A column that a file lacks is NULL in every row.
    pub fn of(array: Option<&ArrayRef>) -> Result<Self> {
        let Some(array) = array.filter(|array| array.logical_null_count() < array.len()) else {
            return Ok(Self::Nulls);
        };
        Ok(match array.data_type() {
            DataType::Boolean => Self::Fixed(array.as_boolean().iter().map(|it| it.map(i64::from)).collect()),
            DataType::Int64 => Self::Fixed(array.as_primitive::<Int64Type>().clone()),
            DataType::Float64 => {
                Self::Fixed(array.as_primitive::<Float64Type>().unary(|float| float.to_bits().cast_signed()))
            }
            DataType::Date32 => Self::Fixed(array.as_primitive::<Date32Type>().unary(i64::from)),
            DataType::Timestamp(TimeUnit::Microsecond, _) => {
                Self::Fixed(array.as_primitive::<TimestampMicrosecondType>().reinterpret_cast())
            }
            // Another program's OPTIMIZE may choose these units.
            DataType::Timestamp(TimeUnit::Millisecond, _) => Self::Fixed(
                array.as_primitive::<TimestampMillisecondType>().unary(|at| at.saturating_mul(1000)),
            ),
            DataType::Timestamp(TimeUnit::Nanosecond, _) => {
                Self::Fixed(array.as_primitive::<TimestampNanosecondType>().unary(|at| at.div_euclid(1000)))
            }
            DataType::Decimal128(_, scale @ 0..) => {
                let spelled = |value| {
                    let mut text = Vec::new();
                    decimal::spell(value, scale.cast_unsigned(), &mut text);
                    text
                };
                Self::Bytes(array.as_primitive::<Decimal128Type>().iter().map(|it| it.map(spelled)).collect())
            }
            DataType::Utf8 => Self::Bytes(array.as_string::<i32>().clone().into()),
            DataType::Binary => Self::Bytes(array.as_binary::<i32>().clone()),
            other => {
                return Err(Fault::needs_person(
                    format!("another program has written a data file with a column of type {other}"),
                    "run `resync --rebuild --force`",
                ));
            }
        })
    }

    #[inline]
    pub fn cell(&self, row: usize) -> Cell<'_> {
        match self {
            Self::Fixed(array) if array.is_valid(row) => Cell::Fixed(array.value(row)),
            Self::Bytes(array) if array.is_valid(row) => Cell::Bytes(array.value(row)),
            _ => Cell::Null,
        }
    }

    /// NULL reads as 0.
    pub fn number(&self, row: usize) -> i64 {
        if let Cell::Fixed(number) = self.cell(row) { number } else { 0 }
    }

    /// NULL reads as empty.
    pub fn bytes(&self, row: usize) -> &[u8] {
        if let Cell::Bytes(bytes) = self.cell(row) { bytes } else { &[] }
    }
}
