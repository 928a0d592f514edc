//! Statements' parameters as PostgreSQL takes them.

use std::error::Error;

use bytes::BytesMut;
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};

use crate::sql::Datum;

pub fn type_of(datum: &Datum) -> Type {
    match datum {
        Datum::Null | Datum::Text(_) => Type::TEXT,
        Datum::Number(_) => Type::INT8,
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
            Self::List(items) => items.to_sql_checked(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}
