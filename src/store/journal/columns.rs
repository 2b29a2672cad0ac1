//! Says how ortak's types go into SQLite's columns and come back.

use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::rules::weave::Epoch;
use crate::rules::{RepoPath, Revision, SessionId, Time};

/// Stores each of these newtypes as the number that it wraps.
macro_rules! numbers {
    ($($name:ident),*) => {$(
        impl rusqlite::types::ToSql for $name {
            fn to_sql(&self, column: rusqlite::types::Assign) -> rusqlite::Result<()> {
                rusqlite::types::ToSql::to_sql(&self.0, column)
            }
        }

        impl rusqlite::types::FromSql for $name {
            fn column_result(value: rusqlite::types::ValueRef<'_>) -> rusqlite::types::FromSqlResult<Self> {
                rusqlite::types::FromSql::column_result(value).map(Self)
            }
        }
    )*};
}

numbers!(Revision, SessionId, Time, Epoch);

/// Stores each of these enums as the word that JSON shows.
macro_rules! words {
    ($($name:ident),*) => {$(
        impl rusqlite::types::ToSql for $name {
            fn to_sql(&self, column: rusqlite::types::Assign) -> rusqlite::Result<()> {
                rusqlite::types::ToSql::to_sql(<&str>::from(self), column)
            }
        }

        impl rusqlite::types::FromSql for $name {
            fn column_result(value: rusqlite::types::ValueRef<'_>) -> rusqlite::types::FromSqlResult<Self> {
                value.as_str()?.parse().map_err(rusqlite::types::FromSqlError::other)
            }
        }
    )*};
}

pub(super) use {numbers, words};

impl ToSql for RepoPath {
    fn to_sql(&self, column: Assign) -> rusqlite::Result<()> {
        self.as_bytes().to_sql(column)
    }
}

impl FromSql for RepoPath {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        Self::new(value.as_bytes()?).map_err(FromSqlError::other)
    }
}

/// A value in postcard's encoding.
pub struct Packed<T>(pub T);

impl<T: Serialize> ToSql for Packed<T> {
    fn to_sql(&self, column: Assign) -> rusqlite::Result<()> {
        postcard::to_stdvec(&self.0)
            .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?
            .to_sql(column)
    }
}

impl<T: DeserializeOwned> FromSql for Packed<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        postcard::from_bytes(value.as_blob()?).map(Self).map_err(FromSqlError::other)
    }
}

pub fn unpack<T: DeserializeOwned>(row: &rusqlite::Row, index: usize) -> rusqlite::Result<T> {
    row.get(index).map(|Packed(value)| value)
}

/// Unpacks a column that may be NULL.
pub fn unpack_or_default<T: DeserializeOwned + Default>(row: &rusqlite::Row, index: usize) -> rusqlite::Result<T> {
    Ok(unpack_optional(row, index)?.unwrap_or_default())
}

/// Unpacks a column in which NULL stands for `None`.
pub fn unpack_optional<T: DeserializeOwned>(row: &rusqlite::Row, index: usize) -> rusqlite::Result<Option<T>> {
    Ok(row.get::<_, Option<Packed<T>>>(index)?.map(|Packed(value)| value))
}
