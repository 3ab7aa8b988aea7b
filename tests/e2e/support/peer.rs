//! Other servers' programs, which `scripts/test` installs.

use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};

use super::{Server, eventually};

pub fn program(variable: &str) -> Command {
    let path = std::env::var_os(variable);
    Command::new(path.unwrap_or_else(|| panic!("{variable} is not set: run scripts/test")))
}

pub fn llama_server(model: &Path, flags: &[&str]) -> Server {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut command = program("LLAMA_SERVER");
    command.arg("--model").arg(model).args(flags).args(["--threads", "1", "--parallel", "2"]);
    command.args(["--host", "127.0.0.1", "--port", &address.port().to_string()]);
    let process = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    // It promises to keep a stream's connection, and then closes it.
    let server = Server::of(process, address.to_string()).without_keep_alive();
    eventually(|| TcpStream::connect(address).ok());
    eventually(|| (server.send("GET", "/health", None, b"").status == 200).then_some(()));
    server
}
