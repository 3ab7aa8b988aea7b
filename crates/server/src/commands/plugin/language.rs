//! What each kind of project is made of. The SDKs are inside the binary, because no registry has them.

use std::path::Path;

use include_dir::{Dir, include_dir};

pub static SDKS: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../sdks");
pub static RUST_SDK: Dir = include_dir!("$CARGO_MANIFEST_DIR/../sdk");
pub static WIT: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../wit");

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
#[value(rename_all = "lower")]
pub enum Language {
    Rust,
    AssemblyScript,
    Python,
    JavaScript,
}

impl Language {
    /// Of its folders under `sdks` and `sdks/templates`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Rust => "rust",
            Self::AssemblyScript => "assemblyscript",
            Self::Python => "python",
            Self::JavaScript => "javascript",
        }
    }

    pub fn source_file(self) -> &'static str {
        match self {
            Self::Rust => "src/lib.rs",
            Self::AssemblyScript => "assembly/index.ts",
            Self::Python => "plugin.py",
            Self::JavaScript => "plugin.mjs",
        }
    }

    pub fn test_command(self) -> &'static str {
        match self {
            Self::Rust => "cargo test",
            Self::AssemblyScript | Self::JavaScript => "npm install && npm test",
            Self::Python => "PYTHONPATH=vendor/sdks/python python3 -m unittest",
        }
    }

    pub fn of_project(folder: &Path) -> Option<Self> {
        let mut all = <Self as clap::ValueEnum>::value_variants().iter().copied();
        all.find(|language| folder.join(language.source_file()).is_file())
    }
}
