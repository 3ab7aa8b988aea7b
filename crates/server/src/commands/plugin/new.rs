use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use include_dir::{Dir, DirEntry};
use logitbox_sandbox::Manifest;

use super::language::{Language, RUST_SDK, SDKS, WIT};

#[derive(clap::Args)]
pub struct New {
    /// What clients will ask for, and the folder's name: a-z, 0-9 and -.
    name: String,
    #[arg(long, value_enum, default_value = "rust")]
    lang: Language,
}

impl New {
    pub fn run(self) -> Result<()> {
        let Self { name, lang } = &self;
        Manifest::check_name(name).map_err(anyhow::Error::msg)?;
        ensure!(name.starts_with(char::is_alphabetic), "a project's name must begin with a letter");
        fs::create_dir(name).with_context(|| format!("cannot make the folder {name}"))?;
        for (path, text) in self.files() {
            let path = Path::new(name).join(path);
            let write = || {
                fs::create_dir_all(path.parent().unwrap_or(&path))?;
                fs::write(&path, text)
            };
            write().with_context(|| format!("cannot write {}", path.display()))?;
        }
        let source = lang.source_file();
        let next = format!(
            "cd {name}\n    logitbox plugin build\n    logitbox run --plugin build/{name}.wasm 'Tell me a story.'"
        );
        Ok(writeln!(std::io::stdout(), "Made {name}/{source}. Next:\n\n    {next}")?)
    }

    /// Under `vendor` the SDK has the place that it has here, so that its path to the WIT holds.
    fn files(&self) -> Vec<(PathBuf, String)> {
        let lang = self.lang;
        let fill = |template: &str| {
            let named = template.replace("PLUGIN-NAME", &self.name);
            named
                .replace("SOURCE-FILE", lang.source_file())
                .replace("TEST-COMMAND", lang.test_command())
        };
        let in_wit =
            |(path, text): (&Path, &str)| (Path::new("vendor/wit").join(path), text.to_owned());
        let mut files = Vec::from_iter(files_of(&WIT).into_iter().map(in_wit));
        for (path, text) in files_of(&SDKS) {
            let template = path.strip_prefix("templates").ok();
            let shared = template.filter(|path| path.components().count() == 1);
            let own = template.and_then(|path| path.strip_prefix(lang.name()).ok());
            if let Some(path) = shared.or(own) {
                // Under their real names, these files would act on this repository.
                let real = path
                    .to_string_lossy()
                    .replace(".template", "")
                    .replace("gitignore", ".gitignore");
                files.push((real.into(), fill(text)));
            } else if path.starts_with(lang.name()) {
                files.push((Path::new("vendor/sdks").join(path), text.to_owned()));
            }
        }
        for (path, text) in files_of(&RUST_SDK).into_iter().filter(|_| lang == Language::Rust) {
            let text = text.replace("workspace = \"../../plugins\"\n", "");
            files.push((Path::new("vendor/crates/sdk").join(path), text));
        }
        files
    }
}

fn files_of(folder: &'static Dir) -> Vec<(&'static Path, &'static str)> {
    let files = |entry: &'static DirEntry| match entry {
        DirEntry::Dir(inner) => files_of(inner),
        DirEntry::File(file) => {
            Vec::from_iter(file.contents_utf8().map(|text| (file.path(), text)))
        }
    };
    folder.entries().iter().flat_map(files).collect()
}
