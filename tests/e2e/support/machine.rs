use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::hub::LocalHub;
use super::tiny_model::{self, Kind};
use super::{checkpoint, logitbox};

/// An empty data folder, and a hub of its own.
pub struct Machine {
    pub home: TempDir,
    pub hub: LocalHub,
}

impl Machine {
    pub fn new(files: checkpoint::Files) -> Self {
        Self { home: tempfile::tempdir().unwrap(), hub: LocalHub::start(files) }
    }

    pub fn on<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env("LOGITBOX_HOME", self.home.path()).env("HF_ENDPOINT", &self.hub.endpoint);
        command.env("no_proxy", "127.0.0.1,localhost").env("HF_HOME", self.home.path().join("hf"));
        let own = ["HF_HUB_OFFLINE", "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH"];
        own.into_iter().fold(command, Command::env_remove)
    }

    pub fn logitbox(&self, arguments: &[&str]) -> Command {
        let mut command = logitbox();
        self.on(&mut command).args(arguments);
        command
    }

    pub fn pull(&self, model: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = self.logitbox(&["pull"]);
        command.arg(model);
        command
    }

    /// With files limited to 50 or 100 KB, by the shell's unit. `trap` is what SIGXFSZ then does.
    pub fn pull_with_little_room(&self, model: &str, trap: &str) -> Command {
        let mut command = Command::new("sh");
        let script =
            format!("trap '{trap}' XFSZ; ulimit -c 0; ulimit -f 100; exec \"$0\" pull \"$1\"");
        self.on(&mut command).args(["-c", &script, env!("CARGO_BIN_EXE_logitbox"), model]);
        command
    }

    #[track_caller]
    pub fn assert_nothing_looks_complete(&self) {
        let files = files_under(self.home.path());
        let is_scratch = |path: &&PathBuf| {
            [".partial/", ".lock"].iter().any(|s| path.to_str().unwrap().contains(s))
        };
        assert_eq!(files.iter().find(|path| !is_scratch(path)), None);
    }
}

pub fn files_under(path: &Path) -> Vec<PathBuf> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

pub fn gguf_repository(names: &[&str]) -> checkpoint::Files {
    let model = std::fs::read(tiny_model::write(Kind::Plain)).unwrap();
    names.iter().map(|name| (name.to_string(), model.clone())).collect()
}
