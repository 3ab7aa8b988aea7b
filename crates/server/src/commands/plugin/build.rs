use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use logitbox_sandbox::Manifest;
use serde::Deserialize;
use serde_json::Value;

use super::language::Language;

const TARGET: &str = "wasm32-unknown-unknown";
const GET_RUST: &str = "install Rust with rustup (https://rustup.rs)";
const GET_NODE: &str = "install Node.js 20 or newer (https://nodejs.org)";

#[derive(clap::Args)]
pub struct Build {
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
    /// Don't optimise, so that a backtrace shows every function.
    #[arg(long)]
    debug: bool,
}

/// The part that all the project files share.
#[derive(Deserialize)]
struct Named {
    name: String,
}

#[derive(Deserialize)]
struct TomlProject {
    #[serde(alias = "project")]
    package: Named,
}

impl Build {
    pub fn run(self) -> Result<()> {
        let language = Language::of_project(&self.folder).with_context(|| {
            format!(
                "{} has no plugin's source; `logitbox plugin new` makes a project",
                self.folder.display()
            )
        })?;
        let output = Path::new("build").join(format!("{}.wasm", self.name(language)?));
        fs::create_dir_all(self.folder.join("build"))?;
        match language {
            Language::Rust => self.with_cargo(&output)?,
            Language::AssemblyScript | Language::JavaScript => self.with_npm(language)?,
            Language::Python => self.with_componentize_py(&output)?,
        }
        let path = self.folder.join(output);
        Ok(writeln!(std::io::stdout(), "{}", path.strip_prefix(".").unwrap_or(&path).display())?)
    }

    fn name(&self, language: Language) -> Result<String> {
        let file = self.folder.join(match language {
            Language::Rust => "Cargo.toml",
            Language::AssemblyScript | Language::JavaScript => "package.json",
            Language::Python => "pyproject.toml",
        });
        let read = || {
            let text = fs::read_to_string(&file)?;
            let text = text.trim_start_matches('\u{feff}');
            let Named { name } = match language {
                Language::Rust | Language::Python => toml::from_str::<TomlProject>(text)?.package,
                _ => serde_json::from_str(text)?,
            };
            Manifest::check_name(&name.replace('_', "-")).map_err(anyhow::Error::msg)?;
            anyhow::Ok(name)
        };
        read().with_context(|| file.display().to_string())
    }

    fn with_cargo(&self, output: &Path) -> Result<()> {
        let mut cargo = self.tool("cargo", GET_RUST)?;
        let libraries = stdout_of(self.tool("rustc", GET_RUST)?.args([
            "--print",
            "target-libdir",
            "--target",
            TARGET,
        ]))?;
        ensure!(
            Path::new(libraries.trim()).is_dir(),
            "this Rust can't build for WebAssembly: run `rustup target add {TARGET}`"
        );
        cargo.args([
            "build",
            "--lib",
            "--target",
            TARGET,
            "--message-format=json-render-diagnostics",
        ]);
        cargo.args(["--profile", if self.debug { "dev" } else { "release" }]);
        // Flags in the environment would replace those of any config file.
        let flags = std::env::var("RUSTFLAGS").unwrap_or_default();
        let messages =
            stdout_of(cargo.env("RUSTFLAGS", format!("{flags} -Ctarget-feature=+simd128")))?;
        let messages =
            messages.lines().rev().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let mut files =
            messages.filter_map(|message| Some(message["filenames"][0].as_str()?.to_owned()));
        let built = files.find(|file| file.ends_with(".wasm"));
        let built =
            built.context("cargo made no .wasm file: [lib] needs crate-type = [\"cdylib\"]")?;
        fs::copy(built, self.folder.join(output))?;
        Ok(())
    }

    fn with_npm(&self, language: Language) -> Result<()> {
        self.tool("node", GET_NODE)?;
        // npm writes this file last.
        if !self.folder.join("node_modules/.package-lock.json").exists() {
            let installed = stdout_of(self.tool("npm", GET_NODE)?.args([
                "install",
                "--no-audit",
                "--no-fund",
            ]))?;
            eprintln!("{}", installed.trim());
        }
        let mut npm = self.tool("npm", GET_NODE)?;
        npm.args(["run", "--silent", "build", "--"]);
        npm.args((self.debug && language == Language::AssemblyScript).then_some("--debug"));
        stdout_of(npm.stdout(std::io::stderr())).map(drop)
    }

    fn with_componentize_py(&self, output: &Path) -> Result<()> {
        let mut tool = self.tool("componentize-py", "run `pip install componentize-py==0.25.1`")?;
        tool.args([
            "--quiet",
            "--wit-path",
            "vendor/wit",
            "--world",
            self.python_world()?,
            "componentize",
            "--stub-wasi",
        ]);
        tool.args([
            "--python-path",
            ".",
            "--python-path",
            "vendor/sdks/python",
            "logitbox_export",
            "--output",
        ]);
        stdout_of(tool.arg(output).stdout(std::io::stderr())).map(drop)
    }

    /// The smallest world that plugin.py needs. The kit fails the build if this misjudges.
    fn python_world(&self) -> Result<&'static str> {
        // A project from an older release has no other.
        if !self.folder.join("vendor/wit/model.wit").is_file() {
            return Ok("plugin");
        }
        let path = self.folder.join(Language::Python.source_file());
        let source = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let statements = python_statements(&String::from_utf8_lossy(&source));
        let any = |first_words: &[&str], skipped: usize, names: &[&str]| {
            statements.iter().any(|words| {
                let has = |name: &&str| words.iter().skip(skipped).any(|word| word == *name);
                words.first().is_some_and(|first| first_words.contains(&first.as_str()))
                    && names.iter().all(has)
            })
        };
        Ok(if any(&["class"], 2, &["Search"]) {
            "search-plugin"
        } else if any(&["from", "import"], 1, &["logitbox_sdk", "model"]) {
            "model-plugin"
        } else {
            "plugin"
        })
    }

    fn tool(&self, name: &str, remedy: &str) -> Result<Command> {
        let path = which::which(name)
            .ok()
            .with_context(|| format!("`{name}` is not on the PATH: {remedy}"))?;
        let mut command = Command::new(std::path::absolute(path)?);
        command.current_dir(&self.folder).stderr(Stdio::inherit());
        Ok(command)
    }
}

/// The words of each line, without its comment. An import in brackets counts as one line.
fn python_statements(source: &str) -> Vec<Vec<String>> {
    let mut statements: Vec<Vec<String>> = Vec::new();
    let mut is_open = false;
    for line in source.lines() {
        let code = line.split('#').next().unwrap_or_default();
        let words = code.split(|c: char| !c.is_alphanumeric() && c != '_');
        let words = words.filter(|word| !word.is_empty()).map(str::to_owned);
        match statements.last_mut() {
            Some(last) if is_open => last.extend(words),
            _ => statements.push(words.collect()),
        }
        is_open = (is_open || code.contains("import (")) && !code.contains(')');
    }
    statements
}

fn stdout_of(command: &mut Command) -> Result<String> {
    let program =
        Path::new(command.get_program()).file_name().unwrap_or_default().display().to_string();
    let output = command.output().with_context(|| format!("cannot run `{program}`"))?;
    ensure!(output.status.success(), "`{program}` failed ({})", output.status);
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
