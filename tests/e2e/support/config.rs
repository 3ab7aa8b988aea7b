//! A config file, under a path with a space and accents.

use std::path::{Path, PathBuf};
use std::process::Command;

use sha2::{Digest, Sha256};
use tempfile::TempDir;

use super::logitbox;

pub struct ConfigFile {
    folder: TempDir,
    model: PathBuf,
}

impl ConfigFile {
    pub fn new(model: &Path, config: &str) -> Self {
        let file =
            Self { folder: TempDir::with_prefix("réglés ici").unwrap(), model: model.into() };
        file.write(config);
        file
    }

    /// `config` continues the table of the model `test`. It is saved as Windows would.
    pub fn write(&self, config: &str) {
        let text =
            format!("[[models]]\nname = 'test'\nsource = '{}'\n{config}", self.model.display());
        let saved = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        std::fs::write(self.path(), saved).unwrap();
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join("config.toml")
    }

    pub fn serve(&self) -> Command {
        let mut command = logitbox();
        command.args(["serve", "--config"]).arg(self.path());
        command
    }
}

/// An entry for a key that is its own name.
pub fn key(name: &str, settings: &str) -> String {
    format!(
        "\n[[keys]]\nname = '{name}'\nsha256 = '{}'\n{settings}\n",
        hex::encode(Sha256::digest(name))
    )
}
