//! Statements' parameters as PostgreSQL takes them, and their results as it gives them.

use std::error::Error;
use std::time::{Duration, UNIX_EPOCH};

use bytes::BytesMut;
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};

use crate::sql::{Datum, Row};

/// A parameter with its type, which spares the round trip that would prepare the statement.
pub fn typed(datum: &Datum) -> (&(dyn ToSql + Sync), Type) {
    (datum, type_of(datum))
}

pub fn read_row(row: &tokio_postgres::Row) -> Result<Row, tokio_postgres::Error> {
    let mut values = Vec::with_capacity(row.len());
    for (position, column) in row.columns().iter().enumerate() {
        let value = match *column.type_() {
            Type::INT8 => row.try_get::<_, Option<i64>>(position)?.map(Datum::Number),
            _ => row.try_get::<_, Option<String>>(position)?.map(Datum::Text),
        };
        values.push(value.unwrap_or(Datum::Null));
    }
    Ok(Row::new(values))
}

fn type_of(datum: &Datum) -> Type {
    match datum {
        Datum::Null | Datum::Text(_) => Type::TEXT,
        Datum::Number(_) => Type::INT8,
        Datum::Moment(_) => Type::TIMESTAMPTZ,
        Datum::List(items) if matches!(items.first(), Some(Datum::Moment(_))) => Type::TIMESTAMPTZ_ARRAY,
        Datum::List(items) if items.iter().any(|item| matches!(item, Datum::Number(_))) => Type::INT8_ARRAY,
        Datum::List(_) => Type::TEXT_ARRAY,
    }
}

impl ToSql for Datum {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        match self {
            Self::Null => Ok(IsNull::Yes),
            Self::Number(number) => number.to_sql_checked(kind, out),
            Self::Text(text) => text.to_sql_checked(kind, out),
            Self::Moment(micros) => {
                (UNIX_EPOCH + Duration::from_micros(micros.cast_unsigned())).to_sql_checked(kind, out)
            }
            Self::List(items) => items.to_sql_checked(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}
