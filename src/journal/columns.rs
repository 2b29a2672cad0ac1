//! How ortak's types go into SQLite's columns and come back.

use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Decision, ErrorId, ErrorState, FileId, Hooks, LandingId, MessageId, Op, PublishId, RefusalKind};
use crate::base::{RepoPath, Revision, SessionId, Time};
use crate::weave::Epoch;

macro_rules! numbers {
    ($($name:ident),*) => {$(
        impl ToSql for $name {
            fn to_sql(&self, column: Assign) -> rusqlite::Result<()> {
                self.0.to_sql(column)
            }
        }

        impl FromSql for $name {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                FromSql::column_result(value).map(Self)
            }
        }
    )*};
}

numbers!(Revision, ErrorId, SessionId, Time, Epoch, FileId, LandingId, PublishId, MessageId);

/// Enums, stored as the word that JSON shows.
macro_rules! words {
    ($($name:ident),*) => {$(
        impl ToSql for $name {
            fn to_sql(&self, column: Assign) -> rusqlite::Result<()> {
                <&str>::from(self).to_sql(column)
            }
        }

        impl FromSql for $name {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                value.as_str()?.parse().map_err(FromSqlError::other)
            }
        }
    )*};
}

words!(Op, ErrorState, Decision, RefusalKind, Hooks);

impl ToSql for RepoPath {
    fn to_sql(&self, column: Assign) -> rusqlite::Result<()> {
        self.as_bytes().to_sql(column)
    }
}

impl FromSql for RepoPath {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_bytes().map(Self::new)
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
