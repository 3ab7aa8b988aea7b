//! `logitbox key new`.

use std::io::Write;
use std::num::NonZeroUsize;

use anyhow::Result;
use serde::Serialize;
use sha2::{Digest, Sha256};

#[derive(clap::Subcommand)]
pub enum Key {
    /// Make a key. It goes to stderr, and the config's entry with its hash to stdout.
    New(Entry),
}

#[derive(clap::Args, Serialize)]
pub struct Entry {
    /// Whose it is, for the log.
    name: String,
    #[arg(skip)]
    sha256: String,
    /// The only plugins that it may run [default: all that are allowed].
    #[arg(long, value_name = "NAME,…", value_delimiter = ',', num_args = 0..=1)]
    plugins: Option<Vec<String>>,
    /// Its requests at once [default: no limit of its own].
    #[arg(long, value_name = "N")]
    max_requests: Option<NonZeroUsize>,
    /// Keep it from the routes that look inside the model.
    #[arg(long = "no-inside", action = clap::ArgAction::SetFalse)]
    inside: bool,
}

impl Key {
    pub fn run(self) -> Result<()> {
        let Self::New(mut entry) = self;
        // It is too long to guess, so a quick hash is enough to store.
        let key = format!("lb-{}", hex::encode(rand::random::<[u8; 32]>()));
        entry.sha256 = hex::encode(Sha256::digest(&key));
        write!(std::io::stdout(), "\n[[keys]]\n{}", toml::to_string(&entry)?)?;
        eprintln!("The key, which is stored nowhere: {key}");
        Ok(())
    }
}
