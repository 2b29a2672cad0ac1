use std::io::Write;

use super::out;
use super::place::Place;
use crate::rules::{Context, Result};
use crate::store::journal::Store;
use crate::system::config::{FILE_NAME, TEMPLATE};

/// Make the stores and the baseline, and write a commented ortak.toml
///
/// The first `ortak mount` does the same without that file.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ortak init")]
pub struct Init;

impl Init {
    pub fn run(self) -> Result<()> {
        let place = Place::here()?;
        let config = place.config()?;
        place.checkout.check_supported()?;
        let path = place.checkout.root.join(FILE_NAME);
        let store = if !place.is_mounted() { Some(Store::open_or_create(&place.checkout)?) } else { None };
        match std::fs::File::create_new(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {
                out::say(format_args!("{FILE_NAME} is there already, and stays as it is."))?
            }
            created => {
                created
                    .and_then(|mut file| file.write_all(TEMPLATE.as_bytes()))
                    .context(format_args!("can't write {}", path.display()))?;
                out::say(format_args!("Wrote {FILE_NAME}, with every setting at its default."))?;
            }
        }
        if let Some(store) = store {
            place.open(config, store)?;
            out::say("Next: ortak mount && cd .")?;
        }
        Ok(())
    }
}
