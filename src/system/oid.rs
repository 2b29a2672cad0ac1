//! git's object names, of either length. `str::parse` would take SHA-1's alone.

use git2::{ObjectFormat, Oid};

use crate::rules::Result;

pub trait AsOid {
    fn oid(&self) -> Result<Oid>;
}

impl AsOid for str {
    fn oid(&self) -> Result<Oid> {
        let format = if self.len() == 64 { ObjectFormat::Sha256 } else { ObjectFormat::Sha1 };
        Ok(Oid::from_str_ext(self, format)?)
    }
}
