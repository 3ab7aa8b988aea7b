//! The `logitbox` command: config, commands and the HTTP API.

mod api;
mod catalog;
mod commands;
mod config;
mod error;
mod heap;
mod home;
mod http;
mod limits;
mod metrics;
mod numbers;
mod rendering;
mod service;
mod terminal;
mod vetting;

use std::process::ExitCode;

use clap::Parser;

/// A local LLM server whose sampling anyone can program, with sandboxed WebAssembly plugins.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    let Err(error) = Cli::parse().command.run() else {
        return ExitCode::SUCCESS;
    };
    let io_error = error.downcast_ref::<std::io::Error>();
    if io_error.is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) {
        // The reader has had enough, as `head` does.
        return ExitCode::SUCCESS;
    }
    eprintln!("error: {}", terminal::printable(&format!("{error:#}")));
    ExitCode::FAILURE
}
